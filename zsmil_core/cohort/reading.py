"""From a source and its options to a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zsmil_core.cohort.folders import read_folder
from zsmil_core.cohort.labels import label_cohort
from zsmil_core.shared.entries import Cohort, Entry, Slide
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, some_of
from zsmil_core.shared.names import column_key, name_key
from zsmil_core.slides.pixel_size import COARSEST_MPP, FINEST_MPP, is_possible


def read_cohort(
    source: str | Path,
    *,
    labels: str | Path | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    slide_mpp: float | None = None,
    where: Sequence[str] = (),
) -> Cohort:
    """Return the entries of a slide, a folder of slides or a folder of zsmil's features. No slide is opened.

    `labels` is a CSV, TSV or xlsx sheet. `slide_mpp` is the pixel size of slides that state none, or an impossible
    one. `where` keeps the entries whose row has each `KEY=VALUE`; values given for one key are alternatives.
    """
    cohort = read_folder(Path(source))
    if slide_mpp is not None:
        if not is_possible(slide_mpp):
            raise RefusedError(f"--slide-mpp {slide_mpp:g} is out of range. Give {FINEST_MPP} to {COARSEST_MPP:g} µm.")
        cohort = replace(cohort, entries=tuple(_with_fallback(entry, slide_mpp) for entry in cohort.entries))
    if labels is not None:
        cohort = label_cohort(
            cohort, Path(labels), id_column=id_column, label_column=label_column, patient_column=patient_column
        )
    elif id_column or label_column or patient_column:
        raise RefusedError("A column is named, but no sheet. Give it with --labels.")
    return _where(cohort, where) if where else cohort


def _with_fallback(entry: Entry, mpp: float) -> Entry:
    return replace(entry, source=replace(entry.source, fallback_mpp=mpp)) if isinstance(entry.source, Slide) else entry


def _where(cohort: Cohort, conditions: Sequence[str]) -> Cohort:
    columns = {column_key(name): name for entry in cohort.entries for name in entry.metadata}
    wanted: dict[str, set[str]] = {}
    for condition in conditions:
        key, equals, value = condition.partition("=")
        if not equals or column_key(key) not in columns:
            known = some_of(list(columns.values()), 20) or "there is no sheet; give --labels"
            raise RefusedError(f"--where {condition} must be KEY=VALUE, with a column of the sheet as KEY ({known}).")
        wanted.setdefault(columns[column_key(key)], set()).add(name_key(value))
    kept = tuple(
        entry
        for entry in cohort.entries
        if all(name_key(entry.metadata.get(name, "")) in values for name, values in wanted.items())
    )
    if not kept:
        raise RefusedError(f"No slide has {' and '.join(conditions)}. Check the values in the sheet.")
    notice = Notice(f"--where keeps {len(kept):,} of {len(cohort.entries):,} slides.")
    return replace(cohort, entries=kept, notices=(*cohort.notices, notice))
