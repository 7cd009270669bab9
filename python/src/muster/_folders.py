"""Packs an input folder by the same rules as the command line, so that no history or secret reaches volunteers."""

import fnmatch
import gzip
import tarfile
from collections.abc import Iterator
from pathlib import Path

from ._errors import InputError

IGNORE_FILE = ".musterignore"
_LEFT_OUT = {".git", ".hg", ".svn", ".bzr", ".jj", ".ipynb_checkpoints", ".DS_Store", IGNORE_FILE}
_SECRET_NAMES = {
    *(".env", ".envrc", ".Renviron", ".netrc", ".pgpass", ".pypirc"),
    *(".npmrc", ".git-credentials", ".s3cfg", ".aws", ".ssh", ".gnupg"),
}
_SAMPLE_NAMES = {".env.example", ".env.sample", ".env.template"}
_KEY_MARKS = (b"PRIVATE KEY-----\n", b"PRIVATE KEY-----\r\n", b"PRIVATE KEY-----\\n", b"PGP PRIVATE KEY BLOCK-----")
_MAX_KEY_FILE_BYTES = 16 << 10


def pack_folder(folder: Path, archive: Path) -> None:
    """Writes a gzipped tar file. The same files always give the same bytes, so they are uploaded only once."""
    ignore_file = folder / IGNORE_FILE
    lines = ignore_file.read_text("utf-8-sig").splitlines() if ignore_file.exists() else []
    rules = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    with (
        archive.open("wb") as file,
        gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=file, mtime=0) as gzipped,
        tarfile.open(fileobj=gzipped, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        for path in _walk(folder, folder, rules):
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())
            entry.mode = 0o755
            if path.is_symlink():
                entry.type = tarfile.SYMTYPE
                entry.linkname = path.readlink().as_posix()
                tar.addfile(entry)
            elif path.is_dir():
                entry.type = tarfile.DIRTYPE
                tar.addfile(entry)
            elif path.is_file():
                entry.size = path.stat().st_size
                entry.mode = 0o755 if is_executable(path) else 0o644
                with path.open("rb") as content:
                    tar.addfile(entry, content)
            else:
                raise InputError(f"{path} is not a file, a folder or a link; remove it, or add it to {ignore_file}")


def is_executable(path: Path) -> bool:
    return path.stat().st_mode & 0o100 != 0


def _walk(folder: Path, root: Path, rules: list[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _is_sent(path, root, rules):
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _walk(path, root, rules)


def _is_sent(path: Path, root: Path, rules: list[str]) -> bool:
    name = path.relative_to(root)
    for rule in reversed(rules):
        # As in a .gitignore, a pattern applies at every depth unless it has a slash before its end.
        text = rule.removeprefix("!").rstrip("/")
        pattern = text.removeprefix("./").lstrip("/").split("/") if "/" in text else ["**", text]
        if (path.is_dir() or not rule.endswith("/")) and _matches(list(name.parts), pattern):
            return rule.startswith("!")
    if path.name in _LEFT_OUT:
        return False
    if _holds_secret(path):
        raise InputError(
            f"{path} seems to hold a password or a private key, and volunteers would download it; to leave it out, add "
            f"the line {name.as_posix()} to {root / IGNORE_FILE}, or to send it all the same, the line "
            f"!{name.as_posix()}"
        )
    return True


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not parts or not pattern:
        return parts == pattern
    if pattern[0] == "**":
        return len(pattern) == 1 or _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _holds_secret(path: Path) -> bool:
    if path.name in _SECRET_NAMES or (path.name.startswith(".env.") and path.name not in _SAMPLE_NAMES):
        return True
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_KEY_FILE_BYTES:
        return False
    content = path.read_bytes()
    return any(mark in content for mark in _KEY_MARKS)
