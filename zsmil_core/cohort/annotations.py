"""Giving entries the annotations in a folder of GeoJSON exports."""

from dataclasses import replace
from pathlib import Path

from zsmil_core.cohort.geojson import ENDINGS, read_geojson
from zsmil_core.cohort.naming import EntryNames
from zsmil_core.cohort.walking import files_under
from zsmil_core.shared.entries import Cohort
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of


def annotate_cohort(cohort: Cohort, folder: Path) -> Cohort:
    """Return the cohort with the annotations of each file that is named after an entry."""
    if not folder.is_dir():
        raise RefusedError(f"--annotations {folder} is not a folder. Give the folder of GeoJSON exports.")
    names, files, unmatched = EntryNames(cohort.entries), dict[str, Path](), []
    for path in files_under(folder):
        ending = next((ending for ending in ENDINGS if path.name.lower().endswith(ending)), None)
        if ending is None:
            continue
        entry_id = names.find(str(path.relative_to(folder))[: -len(ending)], str(path))
        if entry_id is None:
            unmatched.append(str(path.relative_to(folder)))
        elif (first := files.setdefault(entry_id, path)) != path:
            raise RefusedError(f"{first} and {path} are both annotations of {entry_id}. Keep one.")
    if not files:
        raise RefusedError(
            f"No file in {folder} is named after an image. It has {some_of(unmatched, 3) or 'no GeoJSON files'}; "
            f"a name that fits is {cohort.entries[0].id}.geojson."
        )
    entries = tuple(replace(e, regions=read_geojson(files[e.id])) if e.id in files else e for e in cohort.entries)
    text = f"{counted(len(unmatched), 'file')} in {folder} matched no image: {some_of(unmatched)}."
    notices = (Notice(text, warning=True),) if unmatched else ()
    return replace(cohort, entries=entries, notices=cohort.notices + notices)
