"""Giving entries their labels, patients and pixel sizes from a sheet."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from zsmil_core.cohort.tables import Table, read_table
from zsmil_core.shared.entries import Cohort, Entry, Slide
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of
from zsmil_core.shared.names import column_key, is_missing, name_key
from zsmil_core.slides.formats import slide_id
from zsmil_core.slides.pixel_size import is_believable, parse_mpp

_IDS = ("slide_id", "slide", "filename", "image", "slide_name", "image_id", "image_name", "file", "wsi", "path")
_VAGUE_IDS = ("id", "name", "sample_id", "sample")
_LABELS = ("label", "class", "diagnosis", "subtype", "category", "target", "oncotree_code")
_PATIENTS = ("patient_id", "patient", "case_id", "case")


def label_cohort(
    cohort: Cohort, path: Path, *, id_column: str | None, label_column: str | None, patient_column: str | None
) -> Cohort:
    """Return the cohort with what the sheet says of each entry. Rows that match no entry are reported."""
    id_names = [id_column] if id_column else [*_IDS, *_VAGUE_IDS]
    table = read_table(path, id_names)
    ids = _columns(table, id_column, _IDS, "--id-column") or _columns(table, None, _VAGUE_IDS, "--id-column")
    patient = _only(table, _columns(table, patient_column, _PATIENTS, "--patient-column"), "--patient-column")
    mpp = _only(table, _columns(table, None, ("mpp", "slide_mpp"), ""), "one mpp column")
    label = _label_column(table, label_column, taken={*ids, patient, mpp}, optional=mpp is not None)

    rows, unmatched = _match(table, ids, cohort.entries)
    entries = []
    for entry in cohort.entries:
        if lines := rows.get(entry.id):
            its_label, its_patient, its_mpp = (_agreed(table, lines, c, entry) for c in (label, patient, mpp))
            metadata = {name: cell for name, cell in zip(table.header, table.rows[lines[0]], strict=True) if name}
            its_patient = None if is_missing(its_patient) else its_patient
            entry = replace(entry, label=its_label, patient=its_patient, metadata=metadata)
            if not is_missing(its_mpp) and isinstance(entry.source, Slide):
                entry = replace(entry, source=replace(entry.source, mpp=_mpp(table, lines[0], its_mpp)))
        entries.append(entry)

    notices = [Notice(f"{path.name}: labels from the column {table.header[label]!r}.")] if label is not None else []
    if unmatched:
        text = f"{counted(len(unmatched), 'row')} of {path.name} matched no slide: {some_of(unmatched)}."
        notices.append(Notice(text, warning=True))
    if absent := [entry.id for entry in entries if entry.id not in rows]:
        notices.append(Notice(f"{counted(len(absent), 'slide')} not in {path.name}: {some_of(absent)}."))
    return replace(cohort, entries=tuple(entries), notices=(*cohort.notices, *notices))


def _columns(table: Table, given: str | None, usual: Sequence[str], option: str) -> list[int]:
    """Return the columns that have the given name, or else one of the usual ones."""
    keys = {column_key(name) for name in ([given] if given else usual)}
    found = [column for column, name in enumerate(table.header) if column_key(name) in keys]
    if given and not found:
        raise RefusedError(f"{option} {given}: {table.path} has only {some_of(table.header, 20)}.")
    return found


def _only(table: Table, columns: list[int], way_out: str) -> int | None:
    if len({tuple(row[column] for row in table.rows.values()) for column in columns}) > 1:
        names = " and ".join(repr(table.header[column]) for column in columns)
        raise RefusedError(f"{table.path} has both {names}. Choose with {way_out}, or rename one.")
    return columns[0] if columns else None


def _label_column(table: Table, given: str | None, *, taken: set[int | None], optional: bool) -> int | None:
    found = _columns(table, given, _LABELS[:1], "--label-column") or _columns(table, None, _LABELS, "")
    others = [column for column, name in enumerate(table.header) if name and column not in taken]
    if found or len(others) == 1 or (optional and not others):
        return _only(table, found or others, "--label-column")
    raise RefusedError(
        f"{table.path} has no column named label. Choose one of {some_of(table.header, 20)} with --label-column."
    )


def _match(table: Table, columns: list[int], entries: Sequence[Entry]) -> tuple[dict[str, list[int]], list[str]]:
    """Return each entry's rows, and the ids that name no entry, by the id column that names the most entries."""
    known = {name_key(entry.id): entry.id for entry in entries}

    def by(column: int) -> tuple[dict[str, list[int]], list[str]]:
        rows: dict[str, list[int]] = {}
        unmatched = []
        for line, row in table.rows.items():
            name = PureWindowsPath(row[column]).name
            forms = (row[column], name, slide_id(name) or name.removesuffix(".h5"), name.removeprefix("'"))
            if found := next((known[key] for key in map(name_key, forms) if key in known), None):
                rows.setdefault(found, []).append(line)
            else:
                unmatched.append(row[column] or f"row {line}")
        return rows, unmatched

    matches = sorted(map(by, columns), key=lambda match: -len(match[0]))
    rows, unmatched = matches[0]
    if not rows:
        raise RefusedError(
            f"No row of {table.path} names a slide. It has {some_of(unmatched, 3) or 'no rows'}; the slides are "
            f"{some_of([entry.id for entry in entries], 3)}. Mend the ids, or choose a column with --id-column."
        )
    if any(len(other) == len(rows) and other != rows for other, _ in matches):
        raise RefusedError(f"Two columns of {table.path} name the slides differently. Choose with --id-column.")
    return rows, unmatched


def _agreed(table: Table, lines: list[int], column: int | None, entry: Entry) -> str | None:
    """Return the one value that an entry's rows give in a column."""
    if column is None:
        return None
    values = {name_key(cell): (line, cell) for line in lines if (cell := table.rows[line][column])}
    if len(values) > 1:
        listed = " and ".join(f"{cell!r} (row {line})" for line, cell in values.values())
        raise RefusedError(f"{table.path} gives {entry.id} the {table.header[column]} {listed}. Keep one.")
    return next((cell for _, cell in values.values()), None)


def _mpp(table: Table, line: int, cell: str | None) -> float:
    size = parse_mpp(cell, cell)
    if size is None or not is_believable(size):
        raise RefusedError(
            f"Row {line} of {table.path}: mpp {cell!r} is no pixel size. Give µm per pixel, such as 0.5."
        )
    return size[0]
