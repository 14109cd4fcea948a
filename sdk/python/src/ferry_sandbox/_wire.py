"""Python's values as the JSON of `ferry serve`, and back."""

import base64
import dataclasses
import functools
import json
import os
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from types import NoneType, UnionType
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")


def encode(message: Json) -> bytes:
    """Return a message as one line. A name that is not valid Unicode is an error, since JSON would change it."""
    return json.dumps(message, default=_as_json, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def fields(given: Mapping[str, object]) -> Json:
    """Return the fields that are set, under their names in the protocol: `from_` is `from` there."""
    for name, value in given.items():
        if isinstance(value, list | tuple) and None in value:
            raise TypeError(f"{name} has None among its items")  # the server would read it as empty text
    return {name.removesuffix("_"): value for name, value in given.items() if value is not None}


def encode_bytes(content: bytes | str) -> str:
    """Return a file's content or a command's input in base64. Text stands for its UTF-8."""
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def _as_json(value: object) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return str(value, "utf-8")  # a path or an argument; content has been through encode_bytes
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    if dataclasses.is_dataclass(value):
        return fields(vars(value))
    raise TypeError(f"ferry cannot take a value of type {type(value).__name__}")


def decode(record: type[T], value: Json) -> T:
    """Return a JSON object as a dataclass. Fields that a later ferry has added are ignored."""
    given = {}
    for name, convert in _converters(record).items():
        found = value.get(name.removesuffix("_"))
        if found is not None:
            given[name] = convert(found)
        elif name.removesuffix("_") in value:
            given[name] = None
    return record(**given)


def decode_bytes(text: str | None) -> bytes:
    """Return the bytes of a field in base64, which may be absent."""
    return base64.b64decode(text or "")


def _decode_time(text: str) -> datetime:
    # Python 3.10 reads neither a "Z" nor a fraction with other than three or six digits.
    text = re.sub(r"\.(\d+)", lambda found: "." + found[1].ljust(6, "0")[:6], text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def _converters(record: type) -> dict[str, Callable[[Any], object]]:
    if record not in _known:
        _known[record] = {name: _converter(hint) for name, hint in typing.get_type_hints(record).items()}
    return _known[record]


_known: dict[type, dict[str, Callable[[Any], object]]] = {}


def _converter(hint: Any) -> Callable[[Any], object]:
    """Return the function that turns a JSON value other than null into the type that an annotation names."""
    origin = typing.get_origin(hint)
    parts = [part for part in typing.get_args(hint) if part is not NoneType]
    if origin in (UnionType, typing.Union):
        return _converter(parts[0])
    if origin is list:
        convert = _converter(parts[0])
        return lambda items: [convert(item) for item in items]
    if origin is dict:
        convert = _converter(parts[1])
        return lambda items: {key: convert(item) for key, item in items.items()}
    if hint is bytes:
        return decode_bytes
    if hint is datetime:
        return _decode_time
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return functools.partial(decode, hint)
    return lambda value: value
