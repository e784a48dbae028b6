"""The files that a plugin's `input` and `output` keys grant."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from . import _host


@dataclass(frozen=True)
class File:
    """One of the inputs, as bytes."""

    index: int
    name: str
    size: int

    def read(self, offset: int, length: int) -> bytes:
        """Returns fewer at the end of the file, and at most 64 MiB."""
        with _host.files.open_input(self.index) as file:
            return bytes(file.read(offset, min(length, _host.MAX_U32)))


class Input:
    """The lines of the files that `input` names. A reader's place in them is saved for it.

    In a test, `Input(text)` stands in for them.
    """

    def __init__(self, text: str | None = None) -> None:
        self._given = None if text is None else (line.removesuffix("\n") for line in io.StringIO(text, None))
        # The number of the line that was read last, from 1.
        self.line_number = 0

    def line(self) -> str | None:
        """The next line without its line break, or None at the end of the current file."""
        try:
            line: str | None = next(self._given, None) if self._given else _host.ask(_host.lines.next)
        except _host.Error as error:
            self.line_number += error.kind == "data.encoding"
            raise
        self.line_number += line is not None
        return line

    def __iter__(self) -> Iterator[str]:
        return iter(self.line, None)

    def next_file(self) -> bool:
        """Moves to the next file, if there is one. In a reader, returning None does this."""
        more = not self._given and bool(_host.lines.next_file())
        self.line_number = 0 if more else self.line_number
        return more

    def files(self) -> list[File]:
        """For input that is not text. A reader keeps its place in them in its own state."""
        files = []
        for index in range(_host.files.input_count()):
            with _host.files.open_input(index) as file:
                files.append(File(index, file.name(), file.size()))
        return files


class Output:
    """The file that `output` names. `print(…, file=output)` and `csv.writer` work on it.

    In a test, `getvalue` returns what was written.
    """

    def __init__(self) -> None:
        self.pending: list[str | bytes] = []
        self.is_buffered = True

    def write(self, data: str | bytes) -> int:
        if not isinstance(data, str | bytes):
            raise TypeError(f"{data!r} is neither text nor bytes")
        self.pending.append(data)
        if not self.is_buffered:
            self.hand_over()
        return len(data)

    def flush(self) -> None:
        """Does nothing: the host says when bytes are written."""

    def getvalue(self) -> bytes:
        return b"".join(part.encode() if isinstance(part, str) else part for part in self.pending)

    def hand_over(self) -> None:
        if not self.pending:
            return
        file = _host.files.open_output()
        if file is None:
            raise _host.Error("job.settings", "the plugin was given no `output`")
        with file:
            texts = [part for part in self.pending if isinstance(part, str)]
            if len(texts) == len(self.pending):
                file.append_text("".join(texts))
            else:
                file.append(self.getvalue())
        self.pending.clear()
