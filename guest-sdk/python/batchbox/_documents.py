"""Settings and state, as JSON."""

import dataclasses
import json
import typing
from decimal import Decimal
from typing import Any, Literal

from ._types import KINDS, spell, without_none

_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean"}


def _members(cls: Any, dashed: bool) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    hints = typing.get_type_hints(cls)
    return {f.name.replace("_", "-") if dashed else f.name: (f, hints[f.name]) for f in dataclasses.fields(cls)}


def has_default(field: dataclasses.Field[Any]) -> bool:
    return field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING


def schema(hint: Any) -> dict[str, Any]:
    """Raises TypeError for a type that would not come back from JSON as it was."""
    hint, _ = without_none(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in _PLAIN:
        return {"type": _PLAIN[hint]}
    if hint in KINDS:
        return {
            "type": ["string", "number"] if hint is Decimal else "string",
            "format": KINDS[hint].name,
        }
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (list, set):
        return {"type": "array", "items": schema(arguments[0])}
    if origin is dict and arguments[0] in KINDS:
        return {"type": "object", "additionalProperties": schema(arguments[1])}
    if not dataclasses.is_dataclass(hint):
        raise TypeError(
            f"{hint} cannot be in settings or state: use the types of values, list, set, dict or a dataclass"
        )
    members = _members(hint, dashed=True)
    return {
        "type": "object",
        "properties": {key: schema(inner) | dict(field.metadata) for key, (field, inner) in members.items()},
        "required": [key for key, (field, _) in members.items() if not has_default(field)],
        "additionalProperties": False,
    }


def load(hint: Any, value: Any, dashed: bool = False) -> Any:
    """Raises ValueError or TypeError if it does not fit. The keys of settings are `dashed`."""
    hint, nullable = without_none(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if (value is None and nullable) or origin is Literal or type(value) is hint:
        return value
    if hint in KINDS and type(value) in KINDS[hint].also:
        return hint(value)
    if hint in KINDS and isinstance(value, str):
        return KINDS[hint].read(value)
    if origin in (list, set) and isinstance(value, list):
        return origin(load(arguments[0], inner, dashed) for inner in value)
    if origin is dict and isinstance(value, dict):
        return {load(arguments[0], key): load(arguments[1], inner, dashed) for key, inner in value.items()}
    if not (isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, dict)):
        raise ValueError(f"{value!r} is no {getattr(hint, '__name__', hint)}")
    members = _members(hint, dashed)
    for key in value.keys() - members.keys():
        raise ValueError(f"it has no place for `{key}`")
    return hint(**{members[key][0].name: load(members[key][1], inner, dashed) for key, inner in value.items()})


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else repr(value)
    if isinstance(value, dict):
        return {_plain(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(inner) for inner in value]
    if type(value) in KINDS:
        return spell(value, type(value))
    if not dataclasses.is_dataclass(value):
        raise TypeError(f"a {type(value).__name__} cannot be saved or published")
    return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}


def dump(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":"))
