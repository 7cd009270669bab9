"""Hashes a submission's input files, and uploads those that the project lacks."""

import hashlib
import os
from pathlib import Path
from typing import TypeAlias

from ._api import Api, Json, transfer_pool
from ._errors import InputError
from ._folders import is_executable, pack_folder
from ._progress import progress_bar

Source: TypeAlias = str | os.PathLike[str] | bytes

DIGESTS_PER_CALL = 1000


class Uploads:
    """The files of one submission. `scratch` is a temporary folder, for packed folders."""

    def __init__(self, api: Api, scratch: Path) -> None:
        self._api = api
        self._scratch = scratch
        self._by_digest: dict[str, Path | bytes] = {}
        self._by_path: dict[Path, Json] = {}

    def add(self, name: str, source: object) -> Json:
        """Returns the API's description of the input `name`, whose content is `source`."""
        if isinstance(source, bytes):
            digest = hashlib.sha256(source).hexdigest()
            self._by_digest[digest] = source
            return {"name": name, "sha256": digest}
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"the input {name!r} is of type {type(source).__name__}; give a path or bytes")
        path = Path(source).expanduser()
        if path not in self._by_path:
            try:
                self._by_path[path] = self._describe(path)
            except OSError as error:
                advice = "; to give the content itself, pass bytes" if isinstance(source, str) else ""
                place = str(error.filename or path)[:200]
                raise InputError(f"cannot read {place!r} for the input {name!r}: {error.strerror}{advice}") from error
        return {"name": name, **self._by_path[path]}

    def _describe(self, path: Path) -> Json:
        content = path
        if path.is_dir():
            content = self._scratch / f"{len(self._by_path)}.tgz"
            pack_folder(path, content)
        with content.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._by_digest[digest] = content
        kind = {"folder": True} if path.is_dir() else {"executable": is_executable(path)}
        return {"sha256": digest, "origin": os.fsencode(path).decode(errors="replace"), **kind}

    def find_missing(self) -> list[str]:
        digests = list(self._by_digest)
        parts = (digests[start : start + DIGESTS_PER_CALL] for start in range(0, len(digests), DIGESTS_PER_CALL))
        return [digest for part in parts for digest in self._api.call("POST", "files/missing", part)]

    def send(self, digests: list[str], progress: bool | None) -> None:
        """Uploads the files. If they would not all fit in the submitter's quota, none is uploaded."""
        sources = [self._by_digest[digest] for digest in digests]
        size = sum(len(source) if isinstance(source, bytes) else source.stat().st_size for source in sources)
        self._api.call("POST", "files/missing", [], upload_bytes=size)
        routes = [f"files/{digest}" for digest in digests]
        with (
            progress_bar("Uploading", len(digests), "file", progress) as bar,
            transfer_pool() as pool,
        ):
            for _ in pool.map(self._api.upload, routes, sources):
                bar.update()
