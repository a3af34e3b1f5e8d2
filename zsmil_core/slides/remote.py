"""Slides in object storage, read by byte range."""

import io
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zsmil_core.shared.ahead import ahead
from zsmil_core.shared.entries import Location
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.shared.files import digest

if TYPE_CHECKING:
    from upath import UPath

_GAP_BYTES = 32 << 10
"""Ranges this close are asked for as one, and no request is for less."""
_MOST_REQUEST_BYTES = 8 << 20
_KEPT_PIECES = _ASKED_AT_ONCE = 32
_SECRETS = re.compile(r"(?<=://)[^\s/]*@|\?[^\s\"']+")


class UnreachableError(SlideError, OSError):
    """The storage gave no answer, or refused. The slide itself may well be unchanged."""


@contextmanager
def storage_of(path: "UPath") -> Iterator[Any]:
    """Yield the fsspec file system, which retries dropped connections itself. Raises `UnreachableError`."""
    # Otherwise, both clients look for a cloud machine's metadata service wherever they run.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    os.environ.setdefault("NO_GCE_CHECK", "true")
    try:
        yield path.fs
    except Exception as error:  # botocore, aiohttp and gcsfs share no base class
        raise UnreachableError(
            f"it cannot be read from the storage ({_SECRETS.sub('', cause_of(error))}). Check the address, the "
            "connection and the credentials; docs/scaling.md says where they are looked for."
        ) from None


@cache
def identity_of(path: "UPath") -> tuple[int, str]:
    """Return an object's size, and a fingerprint from the checksum that the storage keeps of all its bytes."""
    with storage_of(path) as storage:
        storage.invalidate_cache(path.path)
        about = storage.info(path.path)
        checksum = about.get("ETag") or about.get("md5Hash") or about["crc32c"]
    return about["size"], f"object:{digest((about['size'], checksum))}"


def look_afresh(paths: Iterable[Location]) -> None:
    """Forget what is known of all objects, and ask about these, many at a time. A fault is met again later."""
    identity_of.cache_clear()
    deque(ahead(identity_of, (path for path in paths if not isinstance(path, Path)), _ASKED_AT_ONCE), maxlen=0)


class RemoteFile(io.RawIOBase):
    """An object as a file. What `fetch` was last given is read from memory; anything else costs a request."""

    def __init__(self, path: "UPath") -> None:
        self._path, self.name, self._place = path, str(path), 0
        self._size, _ = identity_of(path)
        self._fetched: list[tuple[int, bytes]] = []
        self._recent = deque[tuple[int, bytes]](maxlen=_KEPT_PIECES)
        self.fault: UnreachableError | None = None
        """Kept because tifffile takes a failed read for a damaged tag or page, and goes on without it."""

    def fetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Get these offsets and lengths in a few requests, all under way at once."""
        from fsspec.utils import merge_offset_ranges

        missing = [(start, start + size) for start, size in spans if size]
        starts, ends = [start for start, _ in missing], [end for _, end in missing]
        _, starts, ends = merge_offset_ranges([""] * len(starts), starts, ends, _GAP_BYTES, _MOST_REQUEST_BYTES)
        self._fetched = self._request(starts, ends) if starts else []

    def _request(self, starts: list[int], ends: list[int]) -> list[tuple[int, bytes]]:
        try:
            with storage_of(self._path) as storage:
                pieces = storage.cat_ranges([self._path.path] * len(starts), starts, ends, on_error="return")
                for start, end, piece in zip(starts, ends, pieces, strict=True):
                    if isinstance(piece, BaseException):
                        raise piece
                    if len(piece) != end - start:
                        raise OSError(f"it sent {len(piece):,} bytes in place of {end - start:,}")
        except UnreachableError as error:
            self.fault = error
            raise
        return list(zip(starts, pieces, strict=True))

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")
        start, end = self._place, min(self._place + len(out), self._size)
        if start >= end:
            return 0
        held = ((at, data) for at, data in (*self._fetched, *self._recent) if at <= start and end <= at + len(data))
        if (found := next(held, None)) is None:
            (found,) = self._request([start], [min(max(end, start + _GAP_BYTES), self._size)])
            if end - start <= _MOST_REQUEST_BYTES:
                self._recent.append(found)
        out[: end - start] = memoryview(found[1])[start - found[0] : end - found[0]]
        self._place = end
        return end - start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def seekable(self) -> bool:
        return True

    def readable(self) -> bool:
        return True
