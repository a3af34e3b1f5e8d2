"""Slides under an address in object storage, as entries."""

import re
from importlib.util import find_spec
from pathlib import Path

from zsmil_core.cohort.folders import check_ids, slide_entries
from zsmil_core.cohort.walking import beside_slides
from zsmil_core.shared.entries import Cohort
from zsmil_core.shared.errors import RefusedError
from zsmil_core.slides.formats import REMOTE, is_hidden
from zsmil_core.slides.remote import UnreachableError, storage_of

_CLIENTS = {"s3": "s3fs", "gs": "gcsfs"}


def read_bucket(url: str) -> Cohort:
    """Return the slides under an `s3://` or `gs://` address, or the one that it names. Results go to a local folder."""
    scheme, place = re.split(r":[/\\]+", url, maxsplit=1)
    _check_address(scheme := scheme.lower(), place := place.rstrip("/"))
    from upath import UPath

    source = UPath(f"{scheme}://{place}")
    try:
        with storage_of(source) as storage:
            keys = sorted(storage.find(place))
    except UnreachableError as error:
        raise RefusedError(f"{source}: {error}") from None
    seen = [key for key in keys if not key.endswith("/") and not any(map(is_hidden, key[len(place) :].split("/")))]
    files = [UPath(f"{scheme}://{key}") for key in seen]
    entries = sorted(slide_entries(files), key=lambda entry: entry.id)
    if not entries:
        raise RefusedError(
            f"No slides in {source}. Those that can be read there end in {', '.join(REMOTE)}; features must be copied "
            "to a folder first."
        )
    check_ids(entries)
    name = entries[0].id if keys == [place] else place.rpartition("/")[2]
    return Cohort(tuple(entries), default_out=Path.cwd() / f"{name}-zsmil", notices=beside_slides(files, entries))


def _check_address(scheme: str, place: str) -> None:
    """No message repeats the address, which may hold a secret."""
    if scheme not in _CLIENTS:
        raise RefusedError(f"{scheme}:// addresses cannot be read. Give s3://, gs:// or a path.")
    if not re.fullmatch(r"[\w.-]+(/[^?]*)?", place):
        raise RefusedError(
            f"The address must be {scheme}://BUCKET/PATH, with no credentials or query. Give credentials in the "
            "environment, as for the storage's own tools."
        )
    if not (find_spec(_CLIENTS[scheme]) and find_spec("upath")):
        raise RefusedError(f'{scheme}:// needs {_CLIENTS[scheme]}. Install it with `pip install "zsmil[{scheme}]"`.')
