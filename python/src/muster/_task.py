"""A task, and the outputs of its answer."""

import base64
import hashlib
import io
import tarfile
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import IO, Any
from urllib.parse import quote

from ._api import Api, Json
from ._cells import from_text
from ._errors import OutputError, TaskError, printable


class Output:
    """An output of a task. It is downloaded when it is read, and checked against its digest."""

    def __init__(self, api: Api, batch: int, task: int, json: Json) -> None:
        self.name: str = json["name"]
        self.size: int = json["size"]
        self.sha256: str | None = json["sha256"]
        self.deleted: bool = json["deleted"]
        self.is_folder: bool = json.get("packed", False)
        """Whether the output is a folder or a pattern, and so holds several files."""
        self._api = api
        self._route = f"batches/{batch}/tasks/{task}/outputs/{quote(self.name, safe='')}"
        self._title = f"the output {self.name} of task {task} of batch {batch}"
        self._content = None if json.get("content") is None else base64.b64decode(json["content"])

    def __repr__(self) -> str:
        return f"<{self.name}, {self.size} bytes>"

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        """Returns the text, with the line ends of every platform as "\\n"."""
        with self.open() as file:
            return io.TextIOWrapper(file, encoding, errors).read()

    def open(self) -> IO[bytes]:
        """Returns the content as a binary file, such as `pandas.read_csv` and `numpy.load` take."""
        if self.is_folder:
            raise OutputError(f"{self._title} holds several files; use `read_files`, or the batch's `fetch`")
        return self._download()

    def read_files(self) -> dict[str, bytes]:
        """Returns the files of a folder or a pattern, by their paths in the task's folder."""
        return {path: content.read() for path, content in self.files() if content is not None}

    def files(self) -> Iterator[tuple[str, IO[bytes] | None]]:
        """Yields each path in the task's folder with its content, which is open until the next. A folder has None."""
        with self._download() as file:
            if not self.is_folder:
                yield self.name, file
                return
            prefix = "" if "*" in self.name or "?" in self.name else self.name
            if prefix:
                yield prefix.rstrip("/"), None
            with tarfile.open(fileobj=file, mode="r|gz") as tar:
                for entry in tar:
                    if not (entry.isfile() or entry.isdir()):
                        raise OutputError(f"{self._title} holds {entry.name!r}, which is not a file or a folder")
                    yield prefix + entry.name, tar.extractfile(entry)

    def _download(self) -> IO[bytes]:
        if self.deleted:
            raise OutputError(f"the project has deleted {self._title}")
        file: IO[bytes] = tempfile.TemporaryFile() if self._content is None else io.BytesIO(self._content)  # noqa: SIM115
        try:
            if self._content is None:
                self._api.download(self._route, file)
            if sha256_of(file) != self.sha256:
                raise OutputError(f"{self._title} is damaged; run the task again with the batch's `retry(tasks=...)`")
        except BaseException:
            file.close()
            raise
        return file


def sha256_of(file: IO[bytes]) -> str:
    """Returns the digest of an open file, and rewinds it."""
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


class _Outputs(dict[str, Output]):
    def __missing__(self, name: str) -> Output:
        if f"{name}/" in self:
            return self[f"{name}/"]
        raise KeyError(f"the task has no output {name!r}; it has {list(self)}")


@dataclass(frozen=True)
class Task:
    """A task as it was when it was read. The facts from `version` to `peak_memory` are those of its answer."""

    batch: int
    number: int
    state: str
    """`unfinished`, `validated`, `failed` or `cancelled`."""
    params: dict[str, Any]
    """The task's row and parameters. Numbers are numbers; `cells` has the text that the program got."""
    cells: dict[str, str] = field(repr=False)
    args: list[str] = field(repr=False)
    input: str | None = field(repr=False)
    """The path of the task's file of `each`."""
    failure: str | None = field(repr=False)
    """For a task with no answer: why its last attempt failed, with that attempt's stderr."""
    absent_outputs: list[str] = field(repr=False)
    """The optional outputs that the answer lacks."""
    version: str | None = field(repr=False)
    platform: str | None = field(repr=False)
    host: int | None = field(repr=False)
    run_seconds: float | None = field(repr=False)
    cpu_seconds: float | None = field(repr=False)
    peak_memory: int | None = field(repr=False)
    """In bytes."""
    _outputs: _Outputs = field(repr=False, compare=False)
    _api: Api = field(repr=False, compare=False)

    @staticmethod
    def from_json(api: Api, batch: int, json: Json, columns: list[str], text_params: Collection[str]) -> "Task":
        cells: dict[str, str] = {name: json["cells"][name] for name in columns if name in json["cells"]} | json["cells"]
        return Task(
            batch=batch,
            number=json["task"],
            state=json["state"],
            params={name: text if name in text_params else from_text(text) for name, text in cells.items()},
            cells=cells,
            args=json["arguments"],
            input=json["input"],
            failure=json["failure"],
            absent_outputs=json.get("absent_outputs", []),
            version=json["version"],
            platform=json["platform"],
            host=json["host"],
            run_seconds=json["run_seconds"],
            cpu_seconds=json["cpu_seconds"],
            peak_memory=json["peak_memory"],
            _outputs=_Outputs((output["name"], Output(api, batch, json["task"], output)) for output in json["outputs"]),
            _api=api,
        )

    @property
    def ok(self) -> bool:
        """Whether the task has a validated answer."""
        return self.state == "validated"

    @property
    def outputs(self) -> dict[str, Output]:
        """The answer's outputs, by name. Raises `TaskError`, with the cause, unless the task is `ok`."""
        if not self.ok:
            cause = f": {printable(self.failure)}" if self.failure else ""
            raise TaskError(f"task {self.number} of batch {self.batch} has no answer ({self.state}){cause}")
        return self._outputs

    @property
    def stderr(self) -> str:
        """The stderr of the answer, or else of the last attempt. Each use downloads it."""
        content = io.BytesIO()
        self._api.download(f"batches/{self.batch}/tasks/{self.number}/stderr", content)
        return content.getvalue().decode()
