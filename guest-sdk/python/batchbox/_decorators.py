"""The decorators. Each leaves its function as it is, so a test can call it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, dataclass_transform, overload

from . import _calls, _documents, _stages
from ._function import MARKED, Function

Hook = Callable[..., Any] | None


@dataclass_transform(field_specifiers=(field,))
def item[T](cls: type[T]) -> type[T]:
    """Makes a dataclass whose fields are columns. One with a default may be absent from the input."""
    return dataclass(slots=True)(cls)


@dataclass_transform(field_specifiers=(field,))
def settings[T](cls: type[T]) -> type[T]:
    """Makes a dataclass of the plugin's settings. In the job file, their names have dashes."""
    return _marked(cls, "settings")


@dataclass_transform(field_specifiers=(field,))
def state[T](cls: type[T]) -> type[T]:
    """Makes a dataclass of all that survives a restart. Each field has a default."""
    made = _marked(cls, "state")
    made()
    return made


def _marked[T](cls: type[T], mark: str) -> type[T]:
    # With slots, setting an attribute that would not be saved is an error.
    made = dataclass(slots=True)(cls)
    _documents.schema(made)
    MARKED[made] = mark
    return made


def _either_way(function: Any, define: Callable[[Function], object], *, may_yield: bool = False) -> Any:
    """Serves a decorator with options and without."""

    def decorate[F: Callable[..., Any]](main: F) -> F:
        define(Function(main, may_yield=may_yield))
        return main

    return decorate(function) if function else decorate


def _hook(function: Hook, *, may_yield: bool = False) -> Function | None:
    return Function(function, may_yield=may_yield) if function else None


@overload
def reader[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def reader[F: Callable[..., Any]](*, state_version: int = 1) -> Callable[[F], F]: ...
def reader(function: Any = None, /, *, state_version: int = 1) -> Any:
    """Returns the next item, or None at the end of a file or of the input."""
    return _either_way(function, lambda main: _stages.Reader(main, state_version))


@overload
def processor[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def processor[F: Callable[..., Any]](
    *, keep: bool = False, finish: Hook = None, state_version: int = 1
) -> Callable[[F], F]: ...
def processor(
    function: Any = None,
    /,
    *,
    keep: bool = False,
    finish: Hook = None,
    state_version: int = 1,
) -> Any:
    """Returns an item, None, several items, or a bool to filter. `keep` passes on the fields that it does not name."""
    return _either_way(
        function,
        lambda main: _stages.Processor(main, keep, _hook(finish, may_yield=True), state_version),
        may_yield=True,
    )


@overload
def writer[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def writer[F: Callable[..., Any]](
    *, start: Hook = None, finish: Hook = None, state_version: int = 1
) -> Callable[[F], F]: ...
def writer(
    function: Any = None,
    /,
    *,
    start: Hook = None,
    finish: Hook = None,
    state_version: int = 1,
) -> Any:
    """Gives one item its effect. `start` may write a header, and `finish` a trailer."""
    return _either_way(
        function,
        lambda main: _stages.Writer(main, _hook(start), _hook(finish), state_version),
    )


@overload
def batchlet[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def batchlet[F: Callable[..., Any]](*, state_version: int = 1) -> Callable[[F], F]: ...
def batchlet(function: Any = None, /, *, state_version: int = 1) -> Any:
    """Does a step's work in one call, and may return its exit status."""
    return _either_way(function, lambda main: _calls.Batchlet(main, state_version=state_version))


def decider[F: Callable[..., Any]](function: F) -> F:
    """Takes a `list[Outcome]`, and returns an exit status."""
    _calls.Decider(Function(function))
    return function


def listener[F: Callable[..., Any]](*events: str) -> Callable[[F], F]:
    """Takes an `Event` of these kinds, and may return an exit status."""
    if not all(isinstance(kind, str) for kind in events):
        raise TypeError('a listener names its events, as in @listener("after-step")')
    decorate: Callable[[F], F] = _either_way(None, lambda main: _calls.Listener(main, events))
    return decorate


def checkpoint_policy[F: Callable[..., Any]](function: F) -> F:
    """Takes a `ChunkSoFar`, and returns how many more records the chunk gets."""
    _calls.CheckpointPolicy(Function(function))
    return function


def partitioner[F: Callable[..., Any]](function: F) -> F:
    """May take the `int` of threads, and returns a dict or a dataclass for each partition."""
    _calls.Partitioner(Function(function))
    return function


def reducer[F: Callable[..., Any]](function: F) -> F:
    """Takes a `list[PartitionOutcome]`, and may return an exit status."""
    _calls.Reducer(Function(function))
    return function
