"""The Python types that values have, and their spelling as text."""

import typing
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any


class Json(str):
    """One JSON document, as text."""


@dataclass(frozen=True)
class Kind:
    name: str
    read: Callable[[str], Any]
    # It is called on a whole column at C speed, and raises on a value of another type.
    write: Callable[[Any], str]
    # What else stands for a value, without loss.
    also: tuple[type, ...] = ()


@lru_cache(4096)
def _spell_date(value: date) -> str:
    if isinstance(value, datetime):
        raise TypeError(f"{value!r} is no date, as it has a time")
    return date.isoformat(value)


KINDS: dict[Any, Kind] = {
    str: Kind("text", str, str.__str__),
    int: Kind("int", int, int.__repr__),
    float: Kind("float", float, float.__repr__, (int,)),
    bool: Kind("bool", "true".__eq__, {True: "true", False: "false"}.__getitem__),
    Decimal: Kind("decimal", Decimal, Decimal.__str__, (int,)),
    date: Kind("date", date.fromisoformat, _spell_date),
    datetime: Kind("timestamp", datetime.fromisoformat, datetime.isoformat),
    bytes: Kind("bytes", bytes.fromhex, bytes.hex, (bytearray,)),
    Json: Kind("json", Json, str.__str__),
}


def spell(value: Any, cls: Any) -> str:
    """One value as text. Raises TypeError if it is not of the type."""
    kind = KINDS[cls]
    value = cls(value) if isinstance(value, kind.also) else value
    if not isinstance(value, str if cls is Json else cls):
        raise TypeError(f"{value!r} is no {cls.__name__}")
    return format(value, "f") if cls is Decimal else kind.write(value)


def without_none(hint: Any) -> tuple[Any, bool]:
    """The T of `T | None`, and whether there was a None."""
    cases = typing.get_args(hint) if typing.get_origin(hint) in (UnionType, typing.Union) else ()
    others = [case for case in cases if case is not NoneType]
    return (others[0], True) if len(others) == 1 else (hint, False)
