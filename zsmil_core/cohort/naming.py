"""Finding the entry that a user means by a name."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PureWindowsPath

from zsmil_core.shared.entries import Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import some_of
from zsmil_core.shared.names import name_key
from zsmil_core.slides.formats import slide_id


class EntryNames:
    """An entry answers to its id, alias, name in QuPath and file's name, with or without folder and extension."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._by_alias, self._by_name, self._by_file = (defaultdict[str, set[str]](set) for _ in range(3))
        for entry in entries:
            for name in filter(None, (entry.id, entry.name, slide_id(entry.name or ""))):
                self._by_name[name_key(name)].add(entry.id)
            self._by_alias[name_key(entry.alias or "")].add(entry.id)
            self._by_file[name_key(slide_id(entry.source.path.name) or entry.id)].add(entry.id)

    def find(self, name: str, where: str) -> str | None:
        """Return the id that `name` stands for. A name that fits several entries is refused, quoting `where`."""
        file = PureWindowsPath(name).name
        forms = list(map(name_key, (name, file, slide_id(file) or file.removesuffix(".h5"), file.removeprefix("'"))))
        indexes = self._by_alias, self._by_name, self._by_file
        ids = next((index[form] for index in indexes for form in forms if form and form in index), set())
        if len(ids) > 1:
            raise RefusedError(f"{where}: {name!r} fits several images. Use one of their ids: {some_of(sorted(ids))}.")
        return next(iter(ids), None)
