"""The operator's commands that the plugin's `commands` key lists."""

from dataclasses import dataclass

from . import _host


@dataclass
class Exit:
    # None if a signal ended it.
    code: int | None
    output: str


def run(name: str, *arguments: str) -> Exit:
    """The arguments follow the operator's, and pass through no shell."""
    return Exit(**vars(_host.ask(_host.commands.run, name, list(arguments))))
