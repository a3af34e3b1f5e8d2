"""Finding the entry that a user means by a name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from urllib.parse import unquote

from zsmil_core.shared.entries import Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import some_of
from zsmil_core.shared.names import name_key
from zsmil_core.slides.formats import FEATURES, slide_id

_FEATURES = re.compile(f"({'|'.join(map(re.escape, (*FEATURES, '.pth', '.npy', '.npz')))})$")
"""A sheet may also list the feature files of a tool that zsmil does not read."""

Folder = tuple[int, str]
"""A folder on a file's path: how far above the file it is, and its name."""


class EntryNames:
    """An entry answers to its id, alias, name in QuPath and file's name, with or without folder and extension."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._by_alias, self._by_name, self._by_file = (defaultdict[str, set[str]](set) for _ in range(3))
        self._paths = {entry.id: path_parts(str(entry.source.path.absolute())) for entry in entries}
        self._folders = {folder for parts in self._paths.values() for folder in _folders(parts)}
        for entry in entries:
            for name in filter(None, (entry.id, entry.name, slide_id(entry.name or "", pictures=True))):
                self._by_name[name_key(name)].add(entry.id)
            self._by_alias[name_key(entry.alias or "")].add(entry.id)
            file = self._paths[entry.id][-1]
            stem = without_extension(file)
            self._by_file[name_key(entry.id) if stem == file else stem].add(entry.id)

    def find(self, name: str, where: str, listed: Collection[Folder] = ()) -> str | None:
        """Return the id that `name` stands for. A name that fits several entries is refused, quoting `where`.

        `listed` has the folders of the names that it came with.
        """
        key = name_key(name)
        ids = self._by_alias.get(key) or self._by_name.get(key) if key else set()
        if not ids:
            parts = path_parts(re.sub(r"""^'|^="(.*)"$""", r"\1", key))  # how spreadsheets are told that it is text
            forms = parts[-1], slide_id(parts[-1]), _FEATURES.sub("", parts[-1]), without_extension(parts[-1])
            indexes = self._by_alias, self._by_name, self._by_file
            found = next((index[form] for index in indexes for form in forms if form and form in index), set())
            ids = {entry_id for entry_id in found if not self._is_elsewhere(entry_id, parts, listed)}
        if len(ids) > 1:
            raise RefusedError(f"{where}: {name!r} fits several images. Use one of their ids: {some_of(sorted(ids))}.")
        return next(iter(ids), None)

    def _is_elsewhere(self, entry_id: str, parts: list[str], listed: Collection[Folder]) -> bool:
        """Slides get moved, so another folder means another slide only if both sides know one of the two folders."""
        for given, own in zip(_folders(parts), _folders(self._paths[entry_id]), strict=False):
            if given != own:
                return given in self._folders or own in listed
        return False


def folders_in(names: Iterable[str]) -> set[Folder]:
    return {folder for name in names for folder in _folders(path_parts(name))}


def path_parts(name: str) -> list[str]:
    """Return the keys of a path's folders and file, from whichever system it comes, or as a `file:` URI."""
    name = unquote(name) if name.lower().startswith("file:") else name
    return [part.strip() for part in re.split(r"[/\\]", name_key(name)) if part not in ("", ".", "..")] or [""]


def without_extension(key: str) -> str:
    """Return a file's key less the extension of features and that of a slide: `a.svs.h5` is `a`."""
    stem = _FEATURES.sub("", key)
    return slide_id(stem, pictures=True) or stem


def _folders(parts: list[str]) -> list[Folder]:
    return list(enumerate(reversed(parts[:-1])))
