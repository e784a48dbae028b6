"""The step that the plugin runs in."""

import json
from dataclasses import dataclass
from typing import Any

from . import _documents, _host


@dataclass
class Partition:
    number: int
    count: int
    values: Any


def stop_requested() -> bool:
    """Tells a batchlet that it should return."""
    return _host.IS_SANDBOXED and bool(_host.step.stop_requested())


def this_partition() -> Partition | None:
    found = _host.step.this_partition() if _host.IS_SANDBOXED else None
    return Partition(found.number, found.count, json.loads(found.values)) if found else None


def effect_key() -> str:
    """A key that is the same on every retry and restart: of the item at hand, or else of the plugin."""
    return str(_host.step.effect_key(_host.call.item))


def publish(name: str, value: object) -> None:
    """Sets a value that later steps can use as `${steps.STEP.NAME}`."""
    if _host.IS_SANDBOXED:
        _host.step.publish(name, _documents.dump(value))


def save(state: object) -> None:
    """Commits a batchlet's state, with its output so far. A restart or a retry goes on from here."""
    if _host.IS_SANDBOXED:
        _host.step.save(_documents.dump(state))
