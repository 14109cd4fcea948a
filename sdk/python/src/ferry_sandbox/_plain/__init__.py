"""The plain API. Only runtime.py is written by hand. The other files are generated from those of the asyncio API."""
