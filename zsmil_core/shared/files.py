"""Local files: reading text, writing whole or not at all, and telling whether one changed."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import xxhash

from zsmil_core.shared.errors import RefusedError

CACHE = ".zsmil-cache"
"""The folder by which a working folder is known."""
_PARTIAL_SUFFIX = ".zsmil-partial"

Stamp = tuple[bytes, int, int, int]


@contextmanager
def replacing(
    path: Path, *, last_check: Callable[[], None] = lambda: None, unless_same: bool = False
) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` once the block and `last_check` end without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL_SUFFIX}")  # machines that share a folder share pids
    try:
        yield partial
        if unless_same and path.is_file() and fingerprint([path]) == fingerprint([partial]):
            return
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if os.name != "nt":  # there, the only mode is read-only, and such a file could not be deleted again
            with suppress(OSError):  # there may be no file yet, or a file system without modes
                shutil.copymode(path, partial)
        last_check()
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # a full disk, or a file that Windows holds open
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def is_url(given: str | Path) -> bool:
    """`Path` leaves an address one slash, or a backslash. A single letter is a drive."""
    return re.match(r"[A-Za-z][\w+.-][\w+.:-]*:[/\\]", str(given)) is not None


def local_path(option: str, given: str | Path) -> Path:
    """Refuse an address, which `Path` would take for a folder named `s3:`. It is not repeated: it may hold a secret."""
    if is_url(given):
        raise RefusedError(f"{option} must be a local path. Only SOURCE can be in object storage.")
    return Path(given)


def remove_partials(folder: Path) -> None:
    """Delete what a killed run left half written."""
    for partial in folder.glob(f".*{_PARTIAL_SUFFIX}"):
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def read_text(path: Path) -> str:
    """Return a text file as editors and spreadsheets save it: UTF-8, UTF-16, Windows-1252 or Mac OS Roman."""
    from ftfy import guess_bytes  # slow to import

    try:
        text, encoding = guess_bytes(path.read_bytes())
        if "\0" in text.rstrip("\0") or (encoding == "sloppy-windows-1252" and re.search("[\x80-\x9f]", text)):
            raise UnicodeError("no text has such characters")
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise RefusedError(f"{path} is not text in a known encoding. Save it as UTF-8.") from error
    return text.removeprefix("\ufeff")


def digest(value: object) -> str:
    """Return a digest of plain values, dataclasses and bytes that is the same in every process."""
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(value))


def stamp(path: Path) -> Stamp:
    """Return what changes whenever a file does. Raises `OSError`."""
    found = path.stat()
    changed = found.st_ino if os.name == "nt" else found.st_ctime_ns  # on Windows, ctime is when it was created
    return os.fsencode(path.resolve()), found.st_size, found.st_mtime_ns, changed


def fingerprint(paths: Iterable[Path]) -> str:
    """Return a digest of every byte of these files."""
    state = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                state.update(chunk)
    return f"xxh3:{state.hexdigest()}"
