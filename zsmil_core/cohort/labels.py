"""Giving entries their labels, patients, sites and pixel sizes, from a sheet or from their own metadata."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, replace
from pathlib import Path

from zsmil_core.cohort.columns import IDS, VAGUE_IDS, Columns, find_columns, named
from zsmil_core.cohort.naming import EntryNames
from zsmil_core.cohort.tables import Table, read_tables
from zsmil_core.shared.entries import Cohort, Entry, Slide
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of
from zsmil_core.shared.names import column_key, is_missing, name_key
from zsmil_core.slides.pixel_size import is_believable, parse_mpp


def label_from_metadata(cohort: Cohort, label_column: str | None, patient_column: str | None) -> Cohort:
    """Return the cohort with what each entry's own metadata says. Keys that differ only in spelling are one."""
    keys = {column_key(key): key for entry in cohort.entries for key in entry.metadata}
    rows = {}
    for number, entry in enumerate(cohort.entries, 1):
        cells: dict[str, str] = {}
        for key, value in entry.metadata.items():
            if value.strip() and name_key(cells.setdefault(column_key(key), value.strip())) != name_key(value):
                raise RefusedError(f"{entry.name} has two metadata keys like {key!r}, with different values. Keep one.")
        rows[number] = [cells.get(key, "") for key in keys]
    table = Table("The images' metadata", list(keys.values()), rows)
    columns = replace(find_columns(table, label_column, patient_column), mpp=None)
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
    """Return the cohort with what the sheet says of each entry. `filters` are columns that are not labels."""
    tables = read_tables(path, [id_column] if id_column else [*IDS, *VAGUE_IDS])
    table, ids, rows, unmatched = _match(tables, id_column, cohort.entries)
    columns = find_columns(table, label_column, patient_column)
    if columns.label is None:
        taken = {*ids, *astuple(columns), *named(table, None, list(filters))}
        others = [column for column, name in enumerate(table.header) if name and column not in taken]
        if len(others) == 1:
            columns = replace(columns, label=others[0])
        elif not filters and (others or columns.mpp is None):
            listed = some_of(table.header, 20)
            raise RefusedError(f"{table.name} has no column named label. Choose one of {listed} with --label-column.")
    entries = tuple(_described(e, table, rows[e.id], columns) if e.id in rows else e for e in cohort.entries)

    notices = _source_of_labels(table, columns) or [Notice(f"{table.name} has no column of labels.")]
    if unmatched:
        text = f"{counted(len(unmatched), 'row')} of {table.name} matched no slide: {some_of(unmatched)}."
        notices.append(Notice(text, warning=True))
    if absent := [entry.id for entry in entries if entry.id not in rows]:
        notices.append(Notice(f"{counted(len(absent), 'slide')} not in {table.name}: {some_of(absent)}."))
    return replace(cohort, entries=entries, notices=(*cohort.notices, *notices))


def _source_of_labels(table: Table, columns: Columns) -> list[Notice]:
    return [] if columns.label is None else [Notice(f"{table.name}: labels from {table.header[columns.label]!r}.")]


def _described(entry: Entry, table: Table, lines: list[int], columns: Columns) -> Entry:
    label, patient, site, mpp = (_agreed(table, lines, column, entry) for column in astuple(columns))
    if not is_missing(label) and not is_missing(entry.label) and name_key(label or "") != name_key(entry.label or ""):
        raise RefusedError(f"{entry.id} is {label!r} in {table.name} but {entry.label!r} in its metadata. Mend one.")
    source = entry.source
    if not is_missing(mpp) and isinstance(source, Slide):
        size = parse_mpp(mpp, mpp)
        if size is None or not is_believable(size):
            raise RefusedError(f"Row {lines[0]} of {table.name}: mpp {mpp!r} is no pixel size. Give µm, such as 0.5.")
        source = replace(source, mpp=size[0])
    cells = {name: cell for name, cell in zip(table.header, table.rows[lines[0]], strict=True) if name}
    return replace(
        entry,
        source=source,
        label=(entry.label or label) if is_missing(label) else label,
        patient=entry.patient if is_missing(patient) else patient,
        site=entry.site if is_missing(site) else site,
        metadata={**entry.metadata, **cells},
    )


def _match(
    tables: list[Table], id_column: str | None, entries: Sequence[Entry]
) -> tuple[Table, list[int], dict[str, list[int]], list[str]]:
    """Return the one table that names entries, its id columns, each entry's rows, and the ids that name none."""
    names = EntryNames(entries)

    def by(table: Table, column: int) -> tuple[dict[str, list[int]], list[str]]:
        rows: dict[str, list[int]] = {}
        unmatched = []
        for line, row in table.rows.items():
            if found := names.find(row[column], f"Row {line} of {table.name}"):
                rows.setdefault(found, []).append(line)
            else:
                unmatched.append(row[column] or f"row {line}")
        return rows, unmatched

    found = []
    for table in tables:
        ids = named(table, id_column, IDS) or named(table, None, VAGUE_IDS)
        (rows, unmatched), *others = sorted((by(table, column) for column in ids), key=lambda match: -len(match[0]))
        if any(len(other) == len(rows) and other != rows for other, _ in others):
            raise RefusedError(f"Two columns of {table.name} name the slides differently. Choose with --id-column.")
        found += [(table, ids, rows, unmatched)] if rows else []
    if not found:
        raise RefusedError(
            f"No row of {table.name} names a slide. It has {some_of(unmatched, 3) or 'no rows'}; the slides are "
            f"{some_of([entry.id for entry in entries], 3)}. Mend the ids, or choose a column with --id-column."
        )
    if len(found) > 1:
        raise RefusedError(f"{found[0][0].name} and {found[1][0].name} both name slides. Save the right tab alone.")
    return found[0]


def _agreed(table: Table, lines: list[int], column: int | None, entry: Entry) -> str | None:
    """Return the one value that an entry's rows give in a column."""
    if column is None:
        return None
    values = {name_key(cell): (line, cell) for line in lines if (cell := table.rows[line][column])}
    if len(values) > 1:
        listed = " and ".join(f"{cell!r} (row {line})" for line, cell in values.values())
        raise RefusedError(f"{table.name} gives {entry.id} the {table.header[column]} {listed}. Keep one.")
    return next((cell for _, cell in values.values()), None)
