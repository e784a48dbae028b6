"""The database that a plugin's `database` key grants.

A statement takes values as `:name`, from an item or a dict.
"""

from collections.abc import Sequence
from itertools import starmap
from typing import Any, overload

from . import _host
from ._sheets import chunk_of, shape_of


def dialect() -> str | None:
    """`postgresql` or `sqlite`."""
    found: str | None = _host.sql.dialect()
    return found


@overload
def query(statement: str, values: object = None) -> list[dict[str, Any]]: ...
@overload
def query[T](statement: str, values: object = None, *, into: type[T]) -> list[T]: ...
def query(statement: str, values: object = None, *, into: Any = dict) -> list[Any]:
    """All rows of a query, or of a change with RETURNING."""
    shape = shape_of(into)
    rows = _host.ask(_host.sql.query, statement, _values(values), _host.MAX_U32)
    if "returning" in statement.lower():
        _host.call.changed_at = _host.call.item
    if rows.more:
        raise _host.Error(
            "limit.returned",
            "the query's rows take more than the plugin's `returned` limit",
        )
    sheet, failures = _host.ask(_host.fields.to_sheet, rows.items, shape.wanted())
    _raise_first(failures)
    return list(starmap(shape.maker(sheet), shape.read(sheet)))


def execute(statement: str, values: object = None) -> int:
    """Returns how many rows it has changed."""
    [outcome] = _change(_host.sql.execute, statement, _values(values))
    if isinstance(outcome, _host.results.Err):
        raise _host.from_wire(outcome.value)
    return int(outcome.value)


def insert(table: str, items: Sequence[object]) -> None:
    """Adds rows in bulk."""
    _raise_first(_change(_host.sql.insert, table, chunk_of(items)))


def upsert(table: str, items: Sequence[object], key: Sequence[str] = ()) -> None:
    """As `insert`, but an item whose key a row has already updates that row. The default is the primary key."""
    _raise_first(_change(_host.sql.upsert, table, list(key), chunk_of(items)))


def update(
    table: str,
    items: Sequence[object],
    key: Sequence[str] = (),
    version: str | None = None,
) -> None:
    """As `upsert`, but each item must find its row, and that must have the item's value in the column `version`."""
    _raise_first(_change(_host.sql.update, table, list(key), version, chunk_of(items)))


def _values(values: object) -> Any:
    return chunk_of([] if values is None else [values])


def _change(function: Any, *arguments: Any) -> Any:
    outcome = _host.ask(function, *arguments)
    _host.call.changed_at = _host.call.item
    return outcome


def _raise_first(failures: list[Any]) -> None:
    if failures:
        raise _host.from_wire(failures[0].error)
