"""Converts between Python's values and the text in which the project stores a task's parameters."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._errors import InputError

if TYPE_CHECKING:
    import pandas

Rows: TypeAlias = "Iterable[Mapping[str, Any]] | pandas.DataFrame"

# Names such as 007 and 1e10 stay text. Python itself always writes an exponent with its sign.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(?P<fraction>(\.[0-9]+)?([eE][+-][0-9]+)?)")
# How Python, numpy and pandas print their missing values.
_MISSING = {"None", "nan", "<NA>", "NaT"}


@dataclass
class Table:
    """The values of each column. A missing value is None."""

    columns: dict[str, list[Any]]
    length: int

    @staticmethod
    def of(rows: Rows) -> "Table":
        if isinstance(rows, str | os.PathLike):
            raise InputError("`table` takes rows, and not a path; read the file with pandas.read_csv or csv.DictReader")
        table = _from_frame(rows) if hasattr(rows, "iloc") else _from_dicts(list(rows))
        if table.length == 0 or not table.columns:
            raise InputError("`table` has no rows or no columns; give one row of values for each task")
        return table

    def to_json(self) -> dict[str, Any]:
        """Leaves out the columns of bytes, which can only be the contents of input files."""
        names = [name for name, values in self.columns.items() if not any(isinstance(v, bytes) for v in values)]
        rows = [[self.text(name, row) for name in names] for row in range(self.length)]
        return {"columns": names, "rows": rows}

    def text(self, column: str, row: int) -> str:
        return to_text(self.columns[column][row], f"row {row} of `table`, column {column!r}")


def _from_dicts(rows: list[Any]) -> Table:
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("`table` must be a list of dicts or a DataFrame; for lists of values, use `params`")
    names = dict.fromkeys(name for row in rows for name in row)
    return Table({str(name): [row.get(name) for row in rows] for name in names}, len(rows))


def _from_frame(frame: Any) -> Table:
    if frame.ndim == 1:
        frame = frame.to_frame()
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = {
        str(name): [None if is_missing else value for value, is_missing in zip(cells.array, cells.isna(), strict=True)]
        for name, cells in frame.items()
    }
    if len(columns) < len(frame.columns):
        raise InputError("two columns of `table` have the same name; rename one")
    return Table(columns, len(frame))


def to_text(value: object, place: str) -> str:
    """Returns a value as the program gets it. `place` says where it came from, for an error."""
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, Collection):
        raise InputError(f"{place} is of type {type(value).__name__}; give a number, a string or a path")
    text = str(value)
    return "" if text in _MISSING else text


def from_text(text: str) -> Any:
    """Returns the number or truth value that `text` stands for, None for empty text, or else the text."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number["fraction"] else int(text)
    return {"True": True, "False": False, "": None}.get(text, text)
