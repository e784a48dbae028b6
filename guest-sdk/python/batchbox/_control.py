"""What the roles that steer a job are asked about. `wit/types.wit` documents each field."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Counts:
    read: int = 0
    written: int = 0
    filtered: int = 0
    skipped: int = 0
    commits: int = 0
    rollbacks: int = 0


@dataclass
class Outcome:
    name: str
    status: str
    exit_status: str
    error: str | None = None
    counts: Counts = field(default_factory=Counts)
    published: dict[str, Any] = field(default_factory=dict)


@dataclass
class PartitionOutcome:
    number: int
    values: Any
    outcome: Outcome
    # The saved state of the reader, each processor and each writer, as JSON gives it.
    states: list[Any]


@dataclass
class Event:
    kind: str
    outcome: Outcome
    partition: int | None = None
    reject: dict[str, Any] | None = None


@dataclass
class ChunkSoFar:
    number: int = 0
    records: int = 0
    elapsed_millis: int = 0


def outcome(wire: Any) -> Outcome:
    counts = Counts(**vars(wire.counts))
    return Outcome(
        wire.name,
        wire.status,
        wire.exit_status,
        wire.error,
        counts,
        json.loads(wire.published),
    )


def partition_outcome(wire: Any) -> PartitionOutcome:
    states = [json.loads(state or "null") for state in wire.states]
    return PartitionOutcome(wire.number, json.loads(wire.values), outcome(wire.outcome), states)


def event(wire: Any) -> Event:
    return Event(
        wire.kind,
        outcome(wire.outcome),
        wire.partition,
        json.loads(wire.reject or "null"),
    )
