"""Write Batchbox plugins in Python: a plain function on one item, with a decorator for its role."""

import decimal

from . import commands, http, log, queue, secrets, sql, step
from ._control import ChunkSoFar, Counts, Event, Outcome, PartitionOutcome
from ._decorators import (
    batchlet,
    checkpoint_policy,
    decider,
    item,
    listener,
    partitioner,
    processor,
    reader,
    reducer,
    settings,
    state,
    writer,
)
from ._files import File, Input, Output
from ._host import Error
from ._types import Json

__all__ = [
    "ChunkSoFar",
    "Counts",
    "Error",
    "Event",
    "File",
    "Input",
    "Json",
    "Outcome",
    "Output",
    "PartitionOutcome",
    "batchlet",
    "checkpoint_policy",
    "commands",
    "decider",
    "http",
    "item",
    "listener",
    "log",
    "partitioner",
    "processor",
    "reader",
    "reducer",
    "queue",
    "secrets",
    "settings",
    "sql",
    "state",
    "step",
    "writer",
]

# The usual 28 digits would round silently. With these, the product of any two values is exact.
decimal.DefaultContext.prec = decimal.getcontext().prec = 76
