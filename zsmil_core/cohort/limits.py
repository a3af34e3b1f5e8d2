"""Refusing a sheet or an export that is too large, before it is unpacked."""

import zipfile
import zlib
from pathlib import Path

from zsmil_core.shared.errors import RefusedError

MOST_BYTES = 256_000_000


def check_size(path: Path, size: int, way_out: str) -> None:
    if size > MOST_BYTES:
        raise RefusedError(f"{path} holds more than the limit of {MOST_BYTES // 10**6} MB. {way_out}.")


def check_archive(path: Path, way_out: str) -> None:
    """Refuse a zip archive that unpacks to too much. Raises `BadZipFile` if it misstates what it holds."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(part.file_size for part in archive.infolist()), way_out)
        # Python unpacks the other methods with no bound on memory.
        if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in archive.infolist()):
            raise zipfile.BadZipFile("it is not compressed with deflate")
        try:
            damaged = archive.testzip()
        except (zlib.error, EOFError, RuntimeError) as error:  # the last is for a password
            raise zipfile.BadZipFile(error) from error
        if damaged:
            raise zipfile.BadZipFile(f"{damaged} is damaged")
