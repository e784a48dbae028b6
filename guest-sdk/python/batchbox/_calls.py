"""The roles whose work is one call."""

from collections.abc import Sequence
from typing import Any

from . import _control, _documents, _host
from ._function import Function
from ._roles import Role


def _status(result: Any) -> str | None:
    if result is not None and not isinstance(result, str):
        raise TypeError(f"an exit status is text, and not {result!r}")
    return result


class Batchlet(Role):
    INTERFACE, WRITES = "batchlet", True

    def run(self) -> str | None:
        # Whenever the function saves its state, all that it has written is with the host.
        self.context["output"].is_buffered = False
        return _status(self.function(self.context))


class Decider(Role):
    INTERFACE, SAVES = "decider", False

    def decide(self, steps: list[Any]) -> str | None:
        return _status(self.function(self.context, [_control.outcome(step) for step in steps]))


class Listener(Role):
    INTERFACE, SAVES = "listener", False

    def __init__(self, function: Function, events: Sequence[str]) -> None:
        super().__init__(function)
        self.kinds = list(events)

    def events(self) -> list[str]:
        return self.kinds

    def notify(self, event: Any) -> str | None:
        return _status(self.function(self.context, _control.event(event)))


class CheckpointPolicy(Role):
    INTERFACE, SAVES = "checkpoint-policy", False

    def more(self, chunk: Any) -> int:
        more = self.function(self.context, _control.ChunkSoFar(**vars(chunk)))
        return int(max(0, min(more, _host.MAX_U32)))


class Partitioner(Role):
    INTERFACE, SAVES = "partitioner", False

    def plan(self, threads: int) -> list[str]:
        return [_documents.dump(values) for values in self.function(self.context, threads)]


class Reducer(Role):
    INTERFACE, SAVES = "reducer", False

    def reduce(self, partitions: list[Any]) -> str | None:
        return _status(self.function(self.context, [_control.partition_outcome(each) for each in partitions]))
