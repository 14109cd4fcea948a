"""The asyncio API. The plain one is generated from these files, all but runtime.py, by `go generate ./internal/reference`."""
