"""Which of a sheet's columns, or of a project's metadata keys, say what."""

from collections.abc import Sequence
from dataclasses import dataclass

from zsmil_core.cohort.tables import Table
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import some_of
from zsmil_core.shared.names import column_key

IDS = ("slide_id", "slide", "filename", "image", "slide_name", "image_id", "image_name", "file", "wsi", "path")
VAGUE_IDS = ("id", "name", "sample_id", "sample")
_LABELS = ("class", "diagnosis", "subtype", "category", "target", "oncotree_code")
_PATIENTS = ("patient_id", "patient", "case_id", "case")
_MPPS = ("mpp", "slide_mpp", "mpp (um)", "mpp (µm)", "microns_per_pixel", "pixel_size", "pixel_size_um")


@dataclass(frozen=True)
class Columns:
    label: int | None
    patient: int | None
    site: int | None
    mpp: int | None


def find_columns(table: Table, label_column: str | None, patient_column: str | None) -> Columns:
    """Return the columns that are named, else those with a usual name."""
    labels = named(table, label_column, ("label",), "--label-column") or named(table, None, _LABELS)
    return Columns(
        _only(table, labels, "Choose with --label-column"),
        _only(table, named(table, patient_column, _PATIENTS, "--patient-column"), "Choose with --patient-column"),
        _only(table, named(table, None, ("site",)), "Rename one"),
        _only(table, named(table, None, _MPPS), "Rename one"),
    )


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
