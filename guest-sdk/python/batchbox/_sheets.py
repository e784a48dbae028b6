"""Items on their way from and to the host, which sends each column as one text."""

import contextlib
import dataclasses
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from itertools import repeat
from operator import attrgetter
from typing import Any

from . import _host
from ._documents import has_default
from ._types import KINDS, spell, without_none

_READS = {kind.name: kind.read for kind in KINDS.values()}


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    cls: Any
    nullable: bool = True
    field: dataclasses.Field[Any] | None = None

    def default(self) -> Any:
        assert self.field
        return self.field.default if self.field.default_factory is dataclasses.MISSING else self.field.default_factory()

    def written(self, values: Sequence[Any]) -> Any:
        cells = None
        with contextlib.suppress(TypeError, KeyError):
            joined = "\0".join(values if self.cls is str else map(KINDS[self.cls].write, values))
            if joined.count("\0") == len(values) - 1 and not (self.cls is Decimal and "E" in joined):
                cells = _host.fields.Cells_Joined(joined)
        cells = cells or _host.fields.Cells_Listed([self._cell(value) for value in values])
        return _host.fields.SheetColumn(self.name, KINDS[self.cls].name, cells)

    def _cell(self, value: Any) -> str | None:
        try:
            return None if value is None and self.nullable else spell(value, self.cls)
        except TypeError as error:
            raise _host.Error("plugin.invalid", str(error), self.name) from None


def _values(column: Any) -> Iterable[Any]:
    read, cells = _READS[column.type], column.cells.value
    if not isinstance(cells, str):
        return [None if cell is None else read(cell) for cell in cells]
    return cells.split("\0") if read is str else map(read, cells.split("\0"))


def _copy_bytearrays(row: tuple[Any, ...]) -> tuple[Any, ...]:
    """Rows are encoded when their chunk ends, and by then the plugin may have reused a buffer."""
    if bytearray not in map(type, row):
        return row
    return tuple(bytes(value) if isinstance(value, bytearray) else value for value in row)


class Shape:
    """The fields of a dataclass. A `dict` has whatever columns there are."""

    def __init__(self, cls: Any) -> None:
        self.is_dict = (typing.get_origin(cls) or cls) is dict
        self.columns: list[Column] = []
        self._cls: Callable[..., Any] = cls
        if self.is_dict:
            return
        if not dataclasses.is_dataclass(cls):
            raise TypeError(f"{cls} is no item: give the class the decorator @item")
        hints = typing.get_type_hints(cls)
        for field in dataclasses.fields(cls):
            hint, nullable = without_none(hints[field.name])
            if hint not in KINDS or field.kw_only or not field.init:
                names = ", ".join(known.__name__ for known in KINDS)
                raise TypeError(f"the item's field {field.name} must be a plain field of one of the types {names}")
            self.columns.append(Column(field.metadata.get("column", field.name), hint, nullable, field))
        names_of = [field.name for field in dataclasses.fields(cls)]
        self.row: Callable[[Any], tuple[Any, ...]] = (
            attrgetter(*names_of) if len(names_of) > 1 else lambda item: tuple(getattr(item, name) for name in names_of)
        )
        if any(column.cls is bytes for column in self.columns):
            get_row = self.row
            self.row = lambda item: _copy_bytearrays(get_row(item))

    def wanted(self) -> list[Any] | None:
        if self.is_dict:
            return None
        return [
            _host.fields.Field(
                c.name,
                KINDS[c.cls].name,
                c.nullable,
                c.field is not None and has_default(c.field),
            )
            for c in self.columns
        ]

    def maker(self, sheet: Any) -> Callable[..., Any]:
        """What makes an item of the values that `read` gives."""
        if not self.is_dict:
            return self._cls
        names = [column.name for column in sheet.columns]
        return lambda *row: dict(zip(names, row, strict=True))

    def read(self, sheet: Any) -> Iterable[tuple[Any, ...]]:
        found = {column.name: _values(column) for column in sheet.columns}
        columns = (
            found.values()
            if self.is_dict
            else [found[c.name] if c.name in found else [c.default() for _ in range(sheet.len)] for c in self.columns]
        )
        return zip(*columns, strict=True) if columns else repeat((), sheet.len)

    def write(self, rows: list[tuple[Any, ...]]) -> Any:
        columns = zip(*rows, strict=True) if rows else repeat(())
        return _host.fields.Sheet(
            len(rows),
            [c.written(values) for c, values in zip(self.columns, columns, strict=False)],
        )


# A statement for each item would otherwise read its class's annotations each time.
shape_of: Callable[[Any], Shape] = cache(Shape)


def chunk_of(items: Sequence[Any]) -> Any:
    """Of dataclasses, or of dicts whose values tell their types."""
    if items and not isinstance(items[0], Mapping):
        shape = shape_of(type(items[0]))
        return _host.ask(_host.fields.from_sheet, shape.write([shape.row(item) for item in items]))
    columns = []
    for name in dict.fromkeys(name for item in items for name in item):
        values = [item.get(name) for item in items]
        # An int may stand among floats or decimals.
        cls = min((type(value) for value in values if value is not None), key=lambda cls: cls is int, default=str)
        if cls not in KINDS:
            raise TypeError(f"{name} is a {cls.__name__}, which no column can hold")
        columns.append(Column(name, cls).written(values))
    return _host.ask(
        _host.fields.from_sheet,
        _host.fields.Sheet(len(items) if columns else 0, columns),
    )
