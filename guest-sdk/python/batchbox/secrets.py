"""The operator's secrets that the plugin's `secrets` key lists."""

from . import _host


def get(name: str) -> str:
    return str(_host.ask(_host.secrets.get, name))
