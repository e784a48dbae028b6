"""The JetStream streams of the NATS server that the plugin's `queue` key names."""

from dataclasses import dataclass

from . import _host


@dataclass
class Extent:
    # In microseconds since 1970. It tells a stream from an earlier one of its name.
    created: int
    first: int
    last: int


@dataclass
class Message:
    sequence: int
    subject: str
    body: bytes


def inspect(stream: str) -> Extent:
    return Extent(**vars(_host.ask(_host.queue.inspect, stream)))


def fetch(stream: str, start: int, most: int, subject: str | None = None, wait_ms: int = 0) -> list[Message]:
    """The next messages from the sequence number `start` on. It waits for one up to `wait_ms`."""
    return [Message(**vars(one)) for one in _host.ask(_host.queue.fetch, stream, subject, start, most, wait_ms)]


def publish(subject: str, key: str, body: bytes) -> None:
    """The stream drops a repeat of `key`, for which `step.effect_key` serves."""
    _host.ask(_host.queue.publish, [_host.types.Outgoing(subject, key, bytes(body))])
