"""Finding a project's slides, also after they have moved."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from zsmil_core.cohort.walking import files_under
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import some_of
from zsmil_core.shared.names import name_key


def recorded_path(uri: str) -> PurePosixPath:
    return PurePosixPath(unquote(urlsplit(uri).path))


class Locator:
    def __init__(self, project: Path, project_uri: str, slides: Path | None) -> None:
        if slides is not None and not slides.is_dir():
            raise RefusedError(f"--slides {slides} is not a folder. Give the folder that holds the slides.")
        self._folder, self._old_folder, self._slides = project.parent, recorded_path(project_uri).parent, slides
        self._by_name = cache(_by_name)

    def find(self, uri: str) -> Path:
        """Look under `--slides`, then where the project says, then beside the project. Raises `SlideError`."""
        parts, recorded = urlsplit(uri), recorded_path(uri)
        if self._slides and (found := _best(recorded, self._by_name(self._slides))):
            return found
        host = f"//{parts.netloc}" if parts.netloc not in ("", "localhost") else ""
        places = [Path(url2pathname(host + parts.path))] if parts.scheme == "file" else []
        if self._old_folder.is_absolute() and recorded.is_absolute():  # project and slides may have moved together
            places.append(self._folder / posixpath.relpath(recorded, self._old_folder))
        if found := _first_file(places) or _best(recorded, self._by_name(self._folder)):
            return found
        beside = (self._folder.parent.joinpath(*recorded.parts[-length:]) for length in (2, 1))
        if found := _first_file(beside):
            return found
        raise SlideError(f"its slide is not at {recorded}, nor beside the project. Give its folder with --slides DIR.")


def _first_file(places: Iterable[Path]) -> Path | None:
    """`Path.is_file` raises for another user's folder, or a share that wants a password."""
    return next(filter(os.path.isfile, places), None)


def _by_name(folder: Path) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for file in files_under(folder):
        index[name_key(file.name)].append(file)
    return index


def _best(recorded: PurePosixPath, index: dict[str, list[Path]]) -> Path | None:
    """Return the file of that name whose folders are most like the recorded ones."""

    def likeness(file: Path) -> int:
        pairs = zip(reversed(file.parts), reversed(recorded.parts), strict=False)
        return len(list(takewhile(lambda pair: name_key(pair[0]) == name_key(pair[1]), pairs)))

    files = sorted(index.get(name_key(recorded.name), ()), key=likeness, reverse=True)
    if len(files) > 1 and likeness(files[0]) == likeness(files[1]):
        raise SlideError(f"its slide could be any of {some_of(list(map(str, files)))}. Narrow --slides DIR.")
    return files[0] if files else None
