"""The loops that turn a call for each item into a call for each chunk."""

import collections.abc
import json
import typing
from collections.abc import Iterable
from types import NoneType
from typing import Any

from . import _documents, _host
from ._function import Function
from ._roles import Role
from ._sheets import Column, Shape
from ._types import without_none

_SEVERAL = (
    list,
    collections.abc.Iterator,
    collections.abc.Iterable,
    collections.abc.Generator,
)


def _rows(shape: Shape, sheet: Any, failed: list[Any]) -> Iterable[tuple[int, tuple[Any, ...]]]:
    rows = enumerate(shape.read(sheet))
    passed_over = {failure.item for failure in failed}
    return (row for row in rows if row[0] not in passed_over) if failed else rows


def _failure(index: int, error: Exception) -> Any:
    """Raises it instead if the host must undo what the item did, to the state or to the database."""
    wire = _host.to_wire(error)
    if wire.kind == "plugin.trap" or _host.call.changed_at == index:
        raise error
    return _host.types.Failure(index, wire)


def _in_order(failures: list[Any]) -> list[Any]:
    return sorted(failures, key=lambda failure: failure.item)


def _takes(function: Function) -> Shape:
    if function.subject is None:
        raise TypeError(f"{function.call.__name__} must take its item first")
    return Shape(function.subject)


class Gives:
    """What a function returns: `T`, `T | None`, `list[T]`, `Iterator[T]`, or `bool` to filter."""

    def __init__(self, function: Function) -> None:
        hint, self.may_drop = without_none(function.returns)
        self.filters, self.several = hint is bool, typing.get_origin(hint) in _SEVERAL
        if hint is None:
            raise TypeError(f"{function.call.__name__} needs an annotation of what it returns")
        self.shape = Shape(dict if self.filters else typing.get_args(hint)[0] if self.several else hint)
        if self.shape.is_dict and not self.filters:
            raise TypeError(f"{function.call.__name__} must return a class with @item, so that its columns are known")

    def rows(self, result: Any) -> list[tuple[Any, ...]]:
        if self.filters:
            if not isinstance(result, bool):
                raise TypeError(f"a filter returns True or False, and not {result!r}")
            return [()] * result
        if result is None and self.may_drop:
            return []
        return [self.shape.row(item) for item in (result if self.several else [result])]


class Processor(Role):
    INTERFACE = "sheet-processor"

    def __init__(
        self,
        function: Function,
        keep: bool,
        finish: Function | None,
        state_version: int,
    ) -> None:
        super().__init__(function, finish, state_version=state_version)
        self.takes_shape, self.gives, self.keep = _takes(function), Gives(function), keep
        self.last = finish
        self.last_gives = Gives(finish) if finish and finish.returns is not NoneType else None
        self.wire = _host.import_export_bindings(self.INTERFACE)

    def takes(self) -> list[Any] | None:
        return self.takes_shape.wanted()

    def process(self, sheet: Any, failures: list[Any]) -> Any:
        items, make = _rows(self.takes_shape, sheet, failures), self.takes_shape.maker(sheet)
        function, rest = self.function.call, self.function.arguments(self.context)
        gives, call = self.gives, _host.call
        row_of = None if gives.filters or gives.several else gives.shape.row
        rows: list[tuple[Any, ...]] = []
        origins: list[int] = []
        for index, row in items:
            call.item = index
            try:
                result = function(make(*row), *rest)
                if row_of and result is not None:
                    rows.append(row_of(result))
                    origins.append(index)
                else:
                    made = gives.rows(result)
                    rows += made
                    origins += [index] * len(made)
            except Exception as error:
                failures.append(_failure(index, error))
        return self.wire.Processed(
            gives.shape.write(rows),
            origins,
            _in_order(failures),
            self.keep or gives.filters,
        )

    def finish(self) -> Any:
        result = self.last(self.context) if self.last else None
        if not self.last_gives:
            return _host.fields.Sheet(0, [])
        return self.last_gives.shape.write(self.last_gives.rows(result))


class Writer(Role):
    # That a state was saved shows that `start` has run.
    INTERFACE, ALWAYS_SAVES, WRITES = "writer", True, True

    def __init__(
        self,
        function: Function,
        start: Function | None,
        finish: Function | None,
        state_version: int,
    ) -> None:
        super().__init__(function, start, finish, state_version=state_version)
        self.shape, self.first, self.last = _takes(function), start, finish

    def open(self, settings: str, saved: str | None) -> None:
        super().open(settings, saved)
        if self.first and saved is None:
            self.first(self.context)

    def write(self, chunk: Any) -> list[Any]:
        sheet, failures = _host.ask(_host.fields.to_sheet, chunk, self.shape.wanted())
        items, make = _rows(self.shape, sheet, failures), self.shape.maker(sheet)
        function, rest = self.function.call, self.function.arguments(self.context)
        pending = self.context["output"].pending
        for index, row in items:
            _host.call.item, before = index, len(pending)
            try:
                function(make(*row), *rest)
            except Exception as error:
                del pending[before:]
                failures.append(_failure(index, error))
        self.context["output"].hand_over()
        return _in_order(failures)

    def checkpoint(self) -> str:
        self.context["output"].hand_over()
        return super().checkpoint()

    def finish(self) -> None:
        if self.last:
            self.last(self.context)
        self.context["output"].hand_over()


class Reader(Role):
    INTERFACE, ALWAYS_SAVES = "reader", True

    def __init__(self, function: Function, state_version: int) -> None:
        super().__init__(function, state_version=state_version)
        self.gives, self.records = Gives(function), 0
        # Whether the function has ended the current file. It is then not asked again, wherever the chunk ends.
        self.ended = False
        if self.gives.filters or self.gives.several or function.subject:
            raise TypeError(f"{function.call.__name__} must take no item, and return one or None")

    def _restore(self, saved: Any) -> None:
        super()._restore(saved and saved["state"])
        if saved:
            self.records, self.ended = saved["records"], saved.get("ended", False)
            self.context["input"].line_number = saved["input"]["lines"]
            _host.lines.seek(_host.lines.Place(**saved["input"]))

    def checkpoint(self) -> str:
        saved = {"records": self.records, "input": vars(_host.lines.tell()), "state": self.context.get("state")}
        return _documents.dump(saved | {"ended": True} if self.ended else saved)

    def _progress(self) -> tuple[int, str]:
        return self.context["input"].line_number, super().checkpoint()

    def read(self, max_records: int, max_bytes: int) -> Any:
        lines, has_failed, size = self.context["input"], False, 0
        rows: list[tuple[Any, ...]] = []
        places: list[int] = []
        unreadable: list[Any] = []
        while len(places) < max_records and size < max_bytes:
            # A function that is stuck fails again at once. So it is enough to watch the call after a failure, and
            # the chunk's last call, which has none after it.
            before = self._progress() if has_failed or len(places) + 1 == max_records else None
            try:
                item, has_failed = None if self.ended else self.function(self.context), False
                if item is None:
                    self.ended = bool(places) or not lines.next_file()
                    if self.ended:
                        break
                    continue
                rows.append(self.gives.shape.row(item))
                size += sum([len(value) if isinstance(value, str | bytes) else 8 for value in rows[-1]])
            except Exception as error:
                wire = _host.to_wire(error)
                name, text = _host.lines.last() or ("", None)
                if not wire.kind.startswith("data") or before == self._progress():
                    # A record that has failed twice was counted the first time.
                    number = self.records + (0 if has_failed and unreadable[-1].error == wire else 1)
                    place = f"{name} line {lines.line_number}" if name else f"record {number}"
                    raise _host.Error(wire.kind, f"{place}: {wire.message}", wire.field) from None
                unreadable.append(_host.types.Unreadable(len(places), wire, json.dumps(text)))
                has_failed, size = True, size + len(text or "")
            self.records += 1
            places.append(lines.line_number or self.records)
        name, _ = _host.lines.last() or ("", None)
        where = _host.fields.Sheet(len(places), [Column("line" if name else "record", int).written(places)])
        items, places_chunk = (_host.ask(_host.fields.from_sheet, s) for s in [self.gives.shape.write(rows), where])
        return _host.types.Records(items, unreadable, name, places_chunk.columns[0])
