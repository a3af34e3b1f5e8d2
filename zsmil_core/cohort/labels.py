"""Giving entries their labels, patients, sites and pixel sizes, from a sheet or from their own metadata."""

from collections.abc import Collection
from dataclasses import astuple, replace
from pathlib import Path

from zsmil_core.cohort.barcodes import barcode_of, is_cptac_slide
from zsmil_core.cohort.columns import SPLITS, USUAL, Columns, find_columns, id_names, named, slide_columns
from zsmil_core.cohort.matching import Match, match_rows, why_unmatched
from zsmil_core.cohort.tables import Table, read_tables
from zsmil_core.shared.entries import Cohort, Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of
from zsmil_core.shared.names import column_key, is_missing, name_key
from zsmil_core.slides.pixel_size import is_believable, parse_mpp


def label_from_metadata(cohort: Cohort, label_column: str | None, patient_column: str | None) -> Cohort:
    """Return the cohort with what each entry's own metadata says."""
    table = _metadata(cohort)
    return _with_metadata(cohort, table, find_columns(table, label_column, patient_column))


def _metadata(cohort: Cohort) -> Table:
    """Return a row for each entry. Keys that differ only in spelling are one."""
    keys = {column_key(key): key for entry in cohort.entries for key in entry.metadata}
    rows = {}
    for number, entry in enumerate(cohort.entries, 1):
        cells: dict[str, str] = {}
        for key, value in entry.metadata.items():
            if value.strip() and name_key(cells.setdefault(column_key(key), value.strip())) != name_key(value):
                raise RefusedError(f"{entry.name} has two metadata keys like {key!r}, with different values. Keep one.")
        rows[number] = [cells.get(key, "") for key in keys]
    return Table("The images' metadata", list(keys.values()), rows)


def _with_metadata(cohort: Cohort, table: Table, columns: Columns) -> Cohort:
    columns = replace(columns, mpp=None)
    entries = tuple(_described(entry, table, [number], columns) for number, entry in enumerate(cohort.entries, 1))
    return replace(cohort, entries=entries, notices=(*cohort.notices, *_source_of_labels(table, columns)))


def label_from_sheet(
    cohort: Cohort,
    path: Path,
    *,
    id_column: str | None,
    label_column: str | None,
    patient_column: str | None,
    filters: Collection[str],
) -> Cohort:
    """Return the cohort with what the sheet adds to each entry's metadata. `filters` are columns that are not labels.

    With `label_column`, labels come from that column alone.
    """
    own = _metadata(cohort)
    patient_key = patient_column if patient_column and named(own, None, [patient_column]) else None
    cohort = _with_metadata(cohort, own, find_columns(own, None, patient_key, labels=not label_column))
    tables = read_tables(path, id_names(id_column, patient_column), [*USUAL, *filter(None, [label_column])])
    match = match_rows(tables, cohort.entries, id_column, patient_column)
    columns = _sheet_columns(match, label_column, patient_column, filters)
    entries = tuple(_with_rows(entry, match, columns) if entry.id in match.rows else entry for entry in cohort.entries)
    return replace(cohort, entries=entries, notices=(*cohort.notices, *_notices(entries, match, columns)))


def _sheet_columns(
    match: Match, label_column: str | None, patient_column: str | None, filters: Collection[str]
) -> Columns:
    table = match.table
    columns = find_columns(table, label_column, patient_column)
    if columns.label is None:
        selecting = named(table, None, [*filters, *SPLITS])
        taken = {match.column, *slide_columns(table, None), *astuple(columns), *selecting}
        others = [column for column, name in enumerate(table.header) if column_key(name) and column not in taken]
        if len(others) == 1:
            return replace(columns, label=others[0])
        if not filters and (others or (columns.mpp is None and not selecting)):
            listed = some_of(table.header, 20)
            raise RefusedError(f"{table.name} has no column named label. Choose one of {listed} with --label-column.")
    return columns


def _with_rows(entry: Entry, match: Match, columns: Columns) -> Entry:
    if entry.id not in match.by_patient:
        return _described(entry, match.table, match.rows[entry.id], columns)
    if columns.patient is None and not entry.patient and not barcode_of(entry):
        columns = replace(columns, patient=match.column)
    if _is_normal(entry):
        columns = replace(columns, label=None)
    described = _described(entry, match.table, match.rows[entry.id], columns)
    inherited = is_missing(entry.label) and not is_missing(described.label)
    if inherited and is_cptac_slide(entry):
        raise RefusedError(
            f"{match.table.name} labels patients, but CPTAC's slides, such as {entry.id}, include normal tissue, and "
            "their names do not say which. Give a sheet with a row for each slide; the Specimen_Type column of TCIA's "
            "slide table tells tumour from normal."
        )
    return replace(described, inherited=inherited)


def _is_normal(entry: Entry) -> bool:
    code = barcode_of(entry)
    return code is not None and code.is_normal


def _notices(entries: tuple[Entry, ...], match: Match, columns: Columns) -> list[Notice]:
    table, absent = match.table, [entry.id for entry in entries if entry.id not in match.rows]
    notices = _source_of_labels(table, columns) or [Notice(f"{table.name} has no column of labels.")]
    if heirs := [entry.id for entry in entries if entry.inherited]:
        examples = some_of([f"{one} from {table.rows[match.rows[one][0]][match.column]}" for one in heirs], 3)
        notices.append(Notice(f"{counted(len(heirs), 'slide')} labelled by patient: {examples}."))
    normal = [entry.id for entry in entries if entry.id in match.by_patient and _is_normal(entry)]
    if normal and columns.label is not None:
        text = f"{counted(len(normal), 'slide')} of normal tissue by barcode, so not given the patient's label"
        notices.append(Notice(f"{text}: {some_of(normal)}.", warning=True))
    if unmatched := match.unmatched:
        text = f"{counted(len(unmatched), 'row')} of {table.name} matched no slide: {some_of(unmatched)}."
        notices.append(Notice(text + why_unmatched(unmatched, absent), warning=True))
    if absent:
        notices.append(Notice(f"{counted(len(absent), 'slide')} not in {table.name}: {some_of(absent)}."))
    return notices


def _source_of_labels(table: Table, columns: Columns) -> list[Notice]:
    return [] if columns.label is None else [Notice(f"{table.name}: labels from {table.header[columns.label]!r}.")]


def _described(entry: Entry, table: Table, lines: list[int], columns: Columns) -> Entry:
    label, patient, site, mpp = (_agreed(table, lines, column, entry) for column in astuple(columns))
    if not is_missing(label) and not is_missing(entry.label) and name_key(label or "") != name_key(entry.label or ""):
        raise RefusedError(f"{entry.id} is {label!r} in {table.name} but {entry.label!r} in its metadata. Mend one.")
    source = entry.source
    if not is_missing(mpp):
        size = parse_mpp(mpp, mpp)
        if size is None or not is_believable(size):
            raise RefusedError(f"Row {lines[0]} of {table.name}: mpp {mpp!r} is no pixel size. Give µm, such as 0.5.")
        source = replace(source, mpp=size[0])
    return replace(
        entry,
        source=source,
        label=(entry.label or label) if is_missing(label) else label,
        patient=entry.patient if is_missing(patient) else patient,
        site=entry.site if is_missing(site) else site,
        metadata={**entry.metadata, **_cells(table, lines)},
    )


def _cells(table: Table, lines: list[int]) -> dict[str, str]:
    """Return the rows' cells by column. Where the rows differ, no value stands for the others: all are listed."""
    rows = [table.rows[line] for line in lines]
    cells = rows[0] if len(rows) == 1 else map(_joined, zip(*rows, strict=True))
    return {name: cell for name, cell in zip(table.header, cells, strict=True) if name}


def _joined(cells: tuple[str, ...]) -> str:
    return " | ".join({name_key(cell): cell for cell in cells if cell}.values())


def _agreed(table: Table, lines: list[int], column: int | None, entry: Entry) -> str | None:
    """Return the one value that an entry's rows give in a column."""
    if column is None:
        return None
    values = {name_key(cell): (line, cell) for line in lines if (cell := table.rows[line][column])}
    if len(values) > 1:
        listed = " and ".join(f"{cell!r} (row {line})" for line, cell in list(values.values())[:5])
        raise RefusedError(f"{table.name} gives {entry.id} the {table.header[column]} {listed}. Keep one.")
    return next((cell for _, cell in values.values()), None)
