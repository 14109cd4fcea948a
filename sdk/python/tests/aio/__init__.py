"""Tests of the asyncio API. Those of the plain one are generated from these files, all but runtime.py."""
