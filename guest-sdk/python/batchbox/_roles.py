"""What every role has, and the way from roles to the component's exports."""

import json
from collections.abc import Callable
from typing import Any

from . import _documents, _host
from ._files import Input, Output
from ._function import Function


class Role:
    """Its public methods are the functions of its interface."""

    INTERFACE: str
    # Whether its state is saved, and whether there is any even if the function has none.
    SAVES, ALWAYS_SAVES = True, False
    # Whether it hands its Output to the host.
    WRITES = False

    def __init__(self, function: Function, *hooks: Function | None, state_version: int = 1) -> None:
        if self.INTERFACE in DEFINED:
            raise TypeError(f"{function.call.__name__} is the plugin's second function in its role")
        self.function, self.state_version = function, state_version
        self.classes = dict(want for each in [*hooks, function] if each for want in each.wants)
        if "output" in self.classes and not self.WRITES:
            raise TypeError(f"{function.call.__name__}: only a writer or a batchlet has an Output")
        self.context: dict[str, Any] = {"input": Input(), "output": Output()}
        DEFINED[self.INTERFACE] = self

    def describe(self, name: str, version: str) -> Any:
        settings = self.classes.get("settings")
        schema = _documents.schema(settings) if settings else {"type": "object", "properties": {}}
        needs = [need for need in ["input", "output"] if need in self.classes]
        stateless = not (self.ALWAYS_SAVES or (self.SAVES and "state" in self.classes))
        schema_text = json.dumps(schema | {"additionalProperties": False})
        return _host.types.Description(name, version, schema_text, needs, self.state_version, stateless)

    def open(self, settings: str, saved: str | None) -> None:
        if "settings" in self.classes:
            try:
                self.context["settings"] = _documents.load(self.classes["settings"], json.loads(settings), dashed=True)
            except (ValueError, TypeError, ArithmeticError) as error:
                raise _host.Error("job.settings", str(error)) from None
        try:
            self._restore(json.loads(saved or "null"))
        except (ValueError, TypeError, ArithmeticError, KeyError) as error:
            raise _host.Error(
                "job.state",
                f"this version of the plugin cannot read the saved state: {error}",
            ) from None

    def _restore(self, saved: Any) -> None:
        if "state" in self.classes:
            self.context["state"] = _documents.load(self.classes["state"], saved or {})
        elif saved:
            raise ValueError("it has no state")

    def checkpoint(self) -> str:
        return _documents.dump(self.context.get("state"))


DEFINED: dict[str, Role] = {}


def _exported(method: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    def export(_: Any, *arguments: Any) -> Any:
        _host.call.item = _host.call.changed_at = None
        try:
            return method(*fixed, *arguments)
        except BaseException as error:
            wire = _host.to_wire(error)
        raise _host.results.Err(wire)

    return export


def register_exports(name: str, version: str) -> None:
    """Registers a class with componentize-py for each role of the plugin."""
    for interface, role in DEFINED.items():
        methods = {key: _exported(getattr(role, key)) for key in dir(type(role)) if key[0].islower()}
        methods["describe"] = _exported(role.describe, name, version)
        _host.import_export_bindings(interface).guest(type(type(role).__name__, (), methods))
