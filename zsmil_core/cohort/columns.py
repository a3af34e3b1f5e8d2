"""Which of a sheet's columns, or of a project's metadata keys, say what."""

from collections.abc import Sequence
from dataclasses import dataclass

from zsmil_core.cohort.tables import Table
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import some_of
from zsmil_core.shared.names import column_key

_IDS = ("slide_id", "slide", "filename", "image", "slide_name", "image_id", "image_name", "file", "wsi", "path")
_PATHS = ("slide_path", "image_path", "file_path", "wsi_path", "slide_submitter_id")
_SAMPLES = ("sample_id", "sample", "sample_submitter_id")
_VAGUE_IDS = ("id", "name", "barcode")
_LABELS = ("class", "diagnosis", "subtype", "category", "target", "oncotree_code")
_PATIENTS = (  # The first group that a sheet has counts: beside its barcodes, the GDC's `case_id` is a UUID.
    ("case_submitter_id", "cases.submitter_id", "bcr_patient_barcode", "tcga_participant_barcode"),
    ("patient_id", "patient", "case_id", "case"),
    ("subject_id", "subject", "participant_id", "participant", "submitter_id"),
)
_ALL_PATIENTS = tuple(name for group in _PATIENTS for name in group)
SPLITS = ("split", "fold")
_MPPS = ("mpp", "slide_mpp", "mpp (um)", "mpp (µm)", "microns_per_pixel", "pixel_size", "pixel_size_um")
USUAL = ("label", "site", *_LABELS, *_MPPS, *SPLITS)
"""The names, other than those of ids, by which a header is told from a title."""


@dataclass(frozen=True)
class Columns:
    label: int | None
    patient: int | None
    site: int | None
    mpp: int | None


def find_columns(table: Table, label_column: str | None, patient_column: str | None, *, labels: bool = True) -> Columns:
    """Return the columns that are named, else those with a usual name."""
    label = named(table, label_column, ("label",), "--label-column") or named(table, None, _LABELS)
    patients = (named(table, patient_column, group, "--patient-column") for group in _PATIENTS)
    return Columns(
        _only(table, label, "Choose with --label-column") if labels else None,
        _only(table, next(filter(None, patients), []), "Choose with --patient-column"),
        _only(table, named(table, None, ("site",)), "Rename one"),
        _only(table, named(table, None, _MPPS), "Rename one"),
    )


def id_names(id_column: str | None, patient_column: str | None) -> list[str]:
    """Return the names of which a sheet's header must have one."""
    patients = [patient_column] if patient_column else _ALL_PATIENTS
    return [id_column] if id_column else [*_IDS, *_PATHS, *patients, *_SAMPLES, *_VAGUE_IDS]


def slide_columns(table: Table, id_column: str | None) -> list[int]:
    """Return the columns that may name slides."""
    return named(table, id_column, (*_IDS, *_PATHS)) or named(table, None, (*_SAMPLES, *_VAGUE_IDS))


def owner_columns(table: Table, id_column: str | None, patient_column: str | None) -> list[int]:
    """Return the columns that may name what several slides belong to. A row about one slide speaks of no other."""
    if id_column:
        return named(table, id_column, ())
    if named(table, None, (*_IDS, *_PATHS)):
        return []
    patients = [patient_column] if patient_column else _ALL_PATIENTS
    return named(table, None, _SAMPLES) or named(table, None, patients) or named(table, None, _VAGUE_IDS)


def named(table: Table, given: str | None, usual: Sequence[str], option: str = "") -> list[int]:
    """Return the columns that have the given name, or else one of the usual ones."""
    keys = {column_key(name) for name in ([given] if given else usual)}
    found = [column for column, name in enumerate(table.header) if column_key(name) in keys]
    if given and not found:
        raise RefusedError(f"{option} {given}: {table.name} has only {some_of(table.header, 20) or 'none'}.")
    return found


def _only(table: Table, columns: list[int], way_out: str) -> int | None:
    if len({tuple(row[column] for row in table.rows.values()) for column in columns}) > 1:
        names = " and ".join(repr(table.header[column]) for column in columns)
        raise RefusedError(f"{table.name} has both {names}. {way_out}.")
    return columns[0] if columns else None
