"""The origins that the plugin's `http` key lists."""

from collections.abc import Mapping
from dataclasses import dataclass

from . import _host
from ._files import File


@dataclass
class Response:
    status: int
    # Their names are in lower case. The values of one that is repeated are joined by ", ".
    headers: dict[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()


def send(
    method: str,
    url: str,
    body: str | bytes | File = b"",
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Any status is a response. It happens at least once, so the host adds an `Idempotency-Key` if it has none."""
    pairs = [_host.types.Header(name, value) for name, value in (headers or {}).items()]
    data, file = (
        (b"", body.index) if isinstance(body, File) else (body.encode() if isinstance(body, str) else body, None)
    )
    _host.runtime.set_current_item(_host.call.item)
    response = _host.ask(_host.http.send, _host.types.Request(method, url, pairs, bytes(data), file))
    named: dict[str, list[str]] = {}
    for header in response.headers:
        named.setdefault(header.name, []).append(header.value)
    return Response(response.status, {name: ", ".join(values) for name, values in named.items()}, bytes(response.body))
