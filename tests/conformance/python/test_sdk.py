"""What the SDK does with no host. `tests/languages.rs` runs it."""

import unittest
from collections import deque
from datetime import UTC, date, datetime
from unittest.mock import Mock, patch

import batchbox
from batchbox import Input, Output, _documents, _host, _roles, _types


@batchbox.item
class Line:
    text: str


class Sdk(unittest.TestCase):
    def setUp(self) -> None:
        _roles.DEFINED.clear()

    def test_a_given_input_has_the_lines_that_the_host_would_find(self) -> None:
        self.assertEqual(list(Input("a\r\n\nb\rc\f\u2028d\n")), ["a", "", "b", "c\f\u2028d"])

    def test_a_reader_has_no_output(self) -> None:
        def read(output: Output) -> Line | None: ...

        self.assertRaisesRegex(TypeError, "only a writer or a batchlet", batchbox.reader, read)

    def test_a_writer_takes_its_item_first(self) -> None:
        def write(output: Output) -> None: ...

        self.assertRaisesRegex(TypeError, "write must take its item first", batchbox.writer, write)

    def test_a_finish_may_give_no_items(self) -> None:
        finished = []

        def finish() -> None:
            finished.append(True)

        @batchbox.processor(finish=finish)
        def accepts(line: Line) -> bool:
            return True

        with patch.object(_host, "fields", Mock()) as fields:
            _roles.DEFINED["sheet-processor"].finish()
        fields.Sheet.assert_called_once_with(0, [])
        self.assertEqual(finished, [True])

    def test_a_value_that_cannot_be_saved_is_named(self) -> None:
        self.assertRaisesRegex(TypeError, "a deque cannot be saved", _documents.dump, {"last": deque()})

    def test_a_date_field_takes_no_time(self) -> None:
        self.assertEqual(_types.spell(date(2027, 1, 2), date), "2027-01-02")
        self.assertRaisesRegex(TypeError, "has a time", _types.spell, datetime(2027, 1, 2, 9, tzinfo=UTC), date)
