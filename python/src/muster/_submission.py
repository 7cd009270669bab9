"""Builds the part of a submission that says which tasks there are, and what each gets."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from ._api import Json
from ._cells import Rows, Table, to_text
from ._errors import InputError
from ._uploads import Source, Uploads


@dataclass(frozen=True)
class BatchOutput:
    """An output of a batch's tasks, as an input of a later stage. `Batch.output` returns one."""

    batch: int
    name: str

    def to_json(self, input_name: str) -> Json:
        return {"name": input_name, "batch": self.batch, "output": self.name}


Inputs: TypeAlias = Mapping[str, Source | BatchOutput] | Iterable[str | os.PathLike[str]]
Each: TypeAlias = Mapping[str, Iterable[Source] | BatchOutput]
Params: TypeAlias = Mapping[str, Any]

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Submission:
    """The API's fields of one submission."""

    def __init__(self, uploads: Uploads) -> None:
        self.fields: Json = {}
        self.text_params: set[str] = set()
        """The parameters that were given as strings, and so must not come back as numbers."""
        self._uploads = uploads
        self._table = Table({}, 0)

    def set_arguments(self, args: str | Iterable[object]) -> None:
        try:
            words = shlex.split(args) if isinstance(args, str) else list(args)
        except ValueError as error:
            raise InputError(f"`args` cannot be split into words ({error}); give it as a list") from None
        if any(word is None for word in words):
            raise InputError("an item of `args` is None; leave it out")
        self.fields["arguments"] = [to_text(word, "an item of `args`") for word in words]

    def set_table(self, rows: Rows) -> None:
        self._table = Table.of(rows)
        self.fields["table"] = self._table.to_json()
        for name, values in self._table.columns.items():
            self._note_type(name, values)

    def add_params(self, params: Params) -> None:
        if not isinstance(params, Mapping):
            raise InputError('`params` must be a dict, such as {"seed": [1, 2]}; for a list of dicts, use `table`')
        for name, given in params.items():
            if isinstance(given, range) and given and given.step == 1:
                self._append("params", {"name": name, "range": f"{given[0]}..{given[-1]}"})
                continue
            values = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
            self._note_type(name, values)
            texts = [to_text(value, f"a value of {name!r} in `params`") for value in values]
            self._append("params", {"name": name, "values": texts})

    def add_inputs(self, inputs: Inputs) -> None:
        """Call this after `set_table`, because a path may name the table's columns."""
        if isinstance(inputs, str | os.PathLike):
            inputs = [inputs]
        named = inputs.items() if isinstance(inputs, Mapping) else [(_own_name(path), path) for path in inputs]
        for name, source in named:
            if isinstance(source, BatchOutput):
                self._append("input_outputs", source.to_json(name))
            elif isinstance(source, str | os.PathLike) and self._names_column(os.fspath(source)):
                rows = range(self._table.length)
                self._append("row_inputs", [self._row_input(name, os.fspath(source), row) for row in rows])
            else:
                self._append("inputs", self._uploads.add(name, source))

    def add_each(self, each: Each) -> None:
        if not isinstance(each, Mapping):
            raise InputError('`each` must be a dict from the name that the program opens to files: {"in.txt": paths}')
        for name, sources in each.items():
            if isinstance(sources, BatchOutput):
                self._append("each_outputs", sources.to_json(name))
                continue
            if isinstance(sources, str | bytes) or not isinstance(sources, Iterable):
                raise InputError(f'`each` needs a list of files for {name!r}, such as sorted(folder.glob("*.pdb"))')
            files = [self._uploads.add(name, source) for source in sources]
            if not files:
                raise InputError(f"`each` has no files for {name!r}; check the pattern and the current folder")
            if "each" in self.fields:
                self._append("more_each", files)
            else:
                self.fields["each"] = files

    def _names_column(self, path: str) -> bool:
        return any(name in self._table.columns for name in _PLACEHOLDER.findall(path))

    def _row_input(self, name: str, template: str, row: int) -> Json:
        columns = self._table.columns
        whole = _PLACEHOLDER.fullmatch(template)
        if whole and isinstance(content := columns[whole[1]][row], bytes):
            return self._uploads.add(name, content)

        def cell(placeholder: re.Match[str]) -> str:
            text = self._table.text(placeholder[1], row) if placeholder[1] in columns else placeholder[0]
            if not text:
                raise InputError(f"the column {placeholder[1]!r} is empty, so it names no file")
            return text

        try:
            return self._uploads.add(name, Path(_PLACEHOLDER.sub(cell, template)))
        except InputError as error:
            raise InputError(f"in row {row} of `table`, {error}") from None

    def _note_type(self, name: str, values: list[Any]) -> None:
        if all(isinstance(value, str | None) for value in values):
            self.text_params.add(name)

    def _append(self, field: str, item: object) -> None:
        self.fields.setdefault(field, []).append(item)


def _own_name(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError('an input that is not a path needs a name; give `inputs` as a dict, such as {"in.txt": data}')
    return Path(path).absolute().name
