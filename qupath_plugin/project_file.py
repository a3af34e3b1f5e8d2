"""project.qpproj: the one reader, and the one writer, which changes nothing but our own metadata."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from zsmil_core.results.heatmap import PREFIX
from zsmil_core.shared.errors import RefusedError, ZsmilError, cause_of
from zsmil_core.shared.files import Stamp, remove_partials, replacing, stamp

_ATTEMPTS = 5


class Image(msgspec.Struct, rename={"entry_id": "entryID", "name": "imageName", "builder": "serverBuilder"}):
    entry_id: int
    builder: dict[str, Any]
    name: str = ""
    metadata: dict[str, str | None] = {}


class Contents(msgspec.Struct):
    images: list[Image] = []
    version: str = ""
    uri: str = ""


class ChangedMeanwhileError(ZsmilError):
    """Someone else saved the file between our reading it and our replacing it."""


def find_project(source: Path) -> Path | None:
    """Return the project file that a source is or holds, or None if it is no project."""
    found = [path for path in source.glob("*.qpproj") if not path.name.startswith(".")] if source.is_dir() else [source]
    if len(found) > 1:
        raise RefusedError(f"{source} holds several projects. Give one: {', '.join(path.name for path in found)}.")
    return found[0] if found and found[0].suffix == ".qpproj" else None


def read_project(path: Path) -> Contents:
    return _read(path)[1]


def stamp_if_there(path: Path) -> Stamp | None:
    return stamp(path) if path.exists() else None


def until_undisturbed(attempt: Callable[[], bool]) -> bool:
    """Repeat a read-change-replace while others save in between, so that their edit is kept."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(ChangedMeanwhileError):
            return attempt()
    return attempt()


def replace_if_unchanged(path: Path, before: Stamp | None, write: Callable[[Path], object]) -> None:
    """Replace a file in one step, unless it has changed since its stamp was `before`."""

    def check() -> None:
        if stamp_if_there(path) != before:
            raise ChangedMeanwhileError(f"{path} keeps changing. Close the project in QuPath, and run again.")

    path = path.resolve()  # a link that the user made stays a link
    remove_partials(path.parent)
    with replacing(path, last_check=check) as partial:
        write(partial)


def set_our_metadata(path: Path, prefix: str, by_entry: Mapping[int, Mapping[str, str]]) -> None:
    """For these images, put these keys in the place of those that start with `prefix`."""
    assert prefix.startswith(PREFIX)

    def attempt() -> bool:
        before, (document, _), changed = stamp_if_there(path), _read(path), False
        for image in document.get("images", ()):
            if image["entryID"] in by_entry:
                old = image.get("metadata", {})
                new = {key: value for key, value in old.items() if not key.startswith(prefix)}
                if (new := new | dict(by_entry[image["entryID"]])) != old:
                    image["metadata"], changed = new, True
        if changed:
            content = json.dumps(document, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
            replace_if_unchanged(path, before, lambda partial: partial.write_bytes(content))
        return changed

    until_undisturbed(attempt)


def _read(path: Path) -> tuple[Any, Contents]:
    try:
        document = json.loads(path.read_bytes())
        return document, msgspec.convert(document, Contents)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise RefusedError(
            f"{path} cannot be read as a QuPath project ({cause_of(error)}). Check the path. If it is damaged, "
            f"QuPath keeps the version before as {path.name}.backup."
        ) from error
