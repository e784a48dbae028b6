"""The step's log, which `batchbox logs` shows. What a plugin prints goes there too."""

import sys

from . import _host


def _write(level: str, message: object) -> None:
    if _host.IS_SANDBOXED:
        _host.log.write(_host.log.Level[level], str(message))
    else:
        print(f"{level}: {message}", file=sys.stderr)


def debug(message: object) -> None:
    _write("DEBUG", message)


def info(message: object) -> None:
    _write("INFO", message)


def warn(message: object) -> None:
    _write("WARN", message)


def error(message: object) -> None:
    _write("ERROR", message)
