"""From a source and its options to a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zsmil_core.cohort.annotations import annotate_cohort
from zsmil_core.cohort.barcodes import with_patients_and_sites
from zsmil_core.cohort.buckets import read_bucket
from zsmil_core.cohort.folders import read_folder
from zsmil_core.cohort.labels import label_from_metadata, label_from_sheet
from zsmil_core.shared.entries import Cohort
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, some_of
from zsmil_core.shared.files import is_url
from zsmil_core.shared.names import column_key, name_key
from zsmil_core.slides.pixel_size import COARSEST_MPP, FINEST_MPP, is_possible


def read_cohort(
    source: str | Path | Cohort,
    *,
    labels: str | Path | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    annotations: str | Path | None = None,
    slides: str | Path | None = None,
    slide_mpp: float | None = None,
    where: str | Sequence[str] = (),
) -> Cohort:
    """Return the labelled entries of a slide, a folder of slides or features, or a project. No slide is opened.

    `labels` is a CSV, TSV or xlsx sheet, and `annotations` a folder of GeoJSON exports. `slide_mpp` is the pixel size
    of slides that state none, or an impossible one. `where` keeps the entries whose row or metadata has each
    `KEY=VALUE`; values given for one key are alternatives.
    """
    if isinstance(source, Cohort):
        cohort = source
    elif is_url(source):
        cohort = read_bucket(str(source))
    else:
        cohort = read_folder(Path(source), Path(slides) if slides else None)
    conditions = [where] if isinstance(where, str) else where
    if slide_mpp is not None:
        if not is_possible(slide_mpp):
            raise RefusedError(f"--slide-mpp {slide_mpp:g} is out of range. Give {FINEST_MPP} to {COARSEST_MPP:g} µm.")
        entries = (replace(entry, source=replace(entry.source, fallback_mpp=slide_mpp)) for entry in cohort.entries)
        cohort = replace(cohort, entries=tuple(entries))
    if labels is not None:
        cohort = label_from_sheet(
            cohort,
            Path(labels),
            id_column=id_column,
            label_column=label_column,
            patient_column=patient_column,
            filters=[condition.partition("=")[0] for condition in conditions],
        )
    elif id_column or (isinstance(source, str | Path) and (label_column or patient_column)):
        raise RefusedError("A column is named, but no sheet. Give it with --labels.")
    else:
        cohort = label_from_metadata(cohort, label_column, patient_column)
    cohort = replace(cohort, entries=with_patients_and_sites(cohort.entries))
    if annotations is not None:
        cohort = annotate_cohort(cohort, Path(annotations))
    return _where(cohort, conditions) if conditions else cohort


def _where(cohort: Cohort, conditions: Sequence[str]) -> Cohort:
    values = [{column_key(key): name_key(value) for key, value in e.metadata.items()} for e in cohort.entries]
    wanted: dict[str, set[str]] = {}
    for condition in conditions:
        name, equals, value = condition.partition("=")
        key = column_key(name)
        if not equals or not any(key in own for own in values):
            known = some_of(list({name: None for entry in cohort.entries for name in entry.metadata}), 20)
            raise RefusedError(
                f"--where {condition} must be KEY=VALUE. The keys are: {known or 'none; give --labels'}."
            )
        if name_key(value) not in (present := {own.get(key, "") for own in values}):
            raise RefusedError(f"No slide has {condition}. The values of {name} are: {some_of(sorted(present), 20)}.")
        wanted.setdefault(key, set()).add(name_key(value))
    kept = tuple(
        entry
        for entry, own in zip(cohort.entries, values, strict=True)
        if all(own.get(key, "") in choices for key, choices in wanted.items())
    )
    if not kept:
        raise RefusedError(f"No slide has {' and '.join(conditions)}. Leave one condition out.")
    notice = Notice(f"--where keeps {len(kept):,} of {len(cohort.entries):,} slides.")
    return replace(cohort, entries=kept, notices=(*cohort.notices, notice))
