"""Saves outputs in a folder, laid out as by `muster batch fetch`. Either of the two can continue the other's work."""

import hashlib
import itertools
import json
import os
import re
import secrets
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from ._errors import InputError, OutputError
from ._task import Output, Task, sha256_of

_APP_IN_MARKER = re.compile(r" of [^,]*")
_MARKER_FILE = ".muster-batch"
_INDEX_DIGEST_FILE = ".muster-index"
_TEMP_PREFIX = ".muster-fetch-"


@dataclass
class _Record:
    """The files that an output was last saved as, with their digests. Paths start at the task's folder."""

    sha256: str | None
    files: dict[str, str]
    folders: list[str]

    @staticmethod
    def of_file(output: Output) -> "_Record":
        return _Record(output.sha256, {output.name: output.sha256 or "unknown"}, [])


class FetchFolder:
    """A file appears only once it is complete, and a file that the user has changed is kept under another name."""

    def __init__(self, path: Path, marker: str) -> None:
        """`marker` identifies the batch. Two batches in one folder would overwrite each other's outputs."""
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        marker_file = path / _MARKER_FILE
        if not marker_file.exists():
            self._replace(_MARKER_FILE, marker)
        found = marker_file.read_text("utf-8")
        # The app may have been renamed since the folder was marked.
        if _APP_IN_MARKER.sub("", found) != _APP_IN_MARKER.sub("", marker):
            raise InputError(f"{path} holds the outputs of another batch ({found.split(',')[0]}); choose a new folder")
        for leftover in path.glob(f"{_TEMP_PREFIX}*.tmp"):
            leftover.unlink()

    def save(self, task: Task) -> bool:
        """Returns whether the folder has the task's answer. It may lack an output that the project has deleted."""
        if not task.ok:
            return False
        folder = self.path / str(task.number)
        for name in task.absent_outputs:
            self._withdraw(folder, name)
        saved = [self._save_output(output, folder) for output in task.outputs.values()]
        return all(saved)

    def _save_output(self, output: Output, folder: Path) -> bool:
        earlier = self._read_record(folder, output.name) if output.is_folder else _Record.of_file(output)
        is_intact = all(_digest(_inside(folder, name)) == digest for name, digest in earlier.files.items())
        if is_intact and earlier.sha256 == output.sha256:
            return True
        if output.deleted:
            return False
        record = _Record(output.sha256, {}, [])
        for name, content in output.files():
            target = _inside(folder, name)
            (target if content is None else target.parent).mkdir(parents=True, exist_ok=True)
            if content is None:
                record.folders.append(name)
            else:
                record.files[name] = self._save_file(content, target)
        for name in earlier.files.keys() - record.files.keys():
            _rename_aside(_inside(folder, name))
        if output.is_folder:
            self._replace(_record_name(folder, output.name), json.dumps(asdict(record)))
        return True

    def _save_file(self, content: IO[bytes], target: Path) -> str:
        """Returns the file's digest."""
        temp = self._write_temp(lambda file: shutil.copyfileobj(content, file))
        digest = _digest(temp)
        if _digest(target) != digest:
            _rename_aside(target)
        temp.replace(target)
        return digest

    def _withdraw(self, folder: Path, name: str) -> None:
        """Renames the files that an earlier answer had for an output which the present answer lacks."""
        for path in self._read_record(folder, name).files or [name]:
            if _inside(folder, path).is_file():
                _rename_aside(_inside(folder, path))

    def _read_record(self, folder: Path, name: str) -> _Record:
        path = self.path / _record_name(folder, name)
        return _Record(**json.loads(path.read_bytes())) if path.exists() else _Record("", {}, [])

    def save_index(self, write: Callable[[IO[bytes]], object]) -> None:
        """Replaces index.csv. The digest of the last one tells whether the user has changed it."""
        index = self.path / "index.csv"
        record = self.path / _INDEX_DIGEST_FILE
        temp = self._write_temp(write)
        digest = _digest(temp)
        if _digest(index) not in (digest, record.read_text() if record.exists() else ""):
            _rename_aside(index)
        temp.replace(index)
        self._replace(_INDEX_DIGEST_FILE, digest)

    def _replace(self, name: str, text: str) -> None:
        """Replaces one of the hidden files in which a fetch keeps its records."""
        (self.path / name).parent.mkdir(exist_ok=True)
        self._write_temp(lambda file: file.write(text.encode())).replace(self.path / name)

    def _write_temp(self, write: Callable[[IO[bytes]], object]) -> Path:
        temp = self.path / f"{_TEMP_PREFIX}{secrets.token_hex(8)}.tmp"
        with temp.open("xb") as file:
            write(file)
            if sys.platform == "win32":
                file.flush()
                os.fsync(file.fileno())
        return temp

    def sync(self) -> None:
        """Returns once the files are on disk. Windows has no such call, so there each file is synced by itself."""
        if sys.platform != "win32":
            os.sync()


def _record_name(folder: Path, output: str) -> str:
    key = f"{folder.name}\0{output}"
    return f".muster-unpacked/{hashlib.sha256(key.encode()).hexdigest()}"


def _rename_aside(path: Path) -> None:
    if path.exists():
        names = (path.with_name(f"{path.name}.~{number}~") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        warnings.warn(f"{path} differed from the project's copy, and is kept as {kept}", stacklevel=1)


def _inside(folder: Path, name: str) -> Path:
    """Returns the path of `name`, which a volunteer may have chosen, if it stays inside the task's folder."""
    path = folder.joinpath(*PurePosixPath(name).parts)
    if ".." in path.parts[len(folder.parts) :] or not path.resolve().is_relative_to(folder.resolve()):
        raise OutputError(f"{name!r} would be written outside {folder}")
    return path


def _digest(path: Path) -> str:
    """Returns the file's SHA-256, or nothing if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return sha256_of(file)
