"""The host's interfaces, and errors on their way from and to it."""

import importlib
import sys
import traceback
from collections.abc import Callable
from typing import Any

IS_SANDBOXED: bool = sys.platform == "wasi"


class Error(Exception):
    """Fails an item or a call.

    `kind` is `data.*` for a bad item, `transient.*` if another try may work, and `job.*` if the job is set up wrongly.
    """

    def __init__(self, kind: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.kind, self.message, self.field = kind, message, field


class _Absent:
    def __getattr__(self, name: str) -> Any:
        raise Error("job.grant", f"outside Batchbox there is no host to ask for `{name}`")


def _module(name: str) -> Any:
    return importlib.import_module(name) if IS_SANDBOXED else _Absent()


results = _module("componentize_py_types")
commands, fields, files, http, lines, log, queue, runtime, secrets, sql, step, types = (
    _module(f"wit.imports.batchbox.plugin_v1.{name}")
    for name in [
        "commands",
        "fields",
        "files",
        "http",
        "lines",
        "log",
        "queue",
        "runtime",
        "secrets",
        "sql",
        "step",
        "types",
    ]
)

_FAILED: Any = results.Err if IS_SANDBOXED else ()

MAX_U32 = 2**32 - 1

# These say that the code is wrong, and not the item.
_BUGS = (
    TypeError,
    AttributeError,
    NameError,
    ImportError,
    RecursionError,
    MemoryError,
    NotImplementedError,
)


def ask(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of the host that may fail."""
    try:
        return function(*arguments)
    except _FAILED as failed:
        raise from_wire(failed.value) from None


def import_export_bindings(interface: str) -> Any:
    """Returns the module that componentize-py has generated for an exported `interface`."""
    return _module(f"wit.exports.batchbox.plugin_v1.{interface.replace('-', '_')}")


def from_wire(error: Any) -> Error:
    return Error(error.kind, error.message, error.field)


def to_wire(error: BaseException) -> Any:
    if isinstance(error, Error):
        return types.Error(error.kind, str(error.message), error.field)
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, Exception) and not isinstance(error, _BUGS):
        return types.Error("data.invalid", message, None)
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [f" at {file.rpartition('/')[2]}:{line}" for file, line in frames if "/batchbox/" not in file]
    return types.Error("plugin.trap", message + "".join(own[-1:]), None)


class _Call:
    """What is known of the call at hand."""

    __slots__ = ("changed_at", "item")

    def __init__(self) -> None:
        self.item: int | None = None
        # The item that last changed the database.
        self.changed_at: int | None = None


call = _Call()
