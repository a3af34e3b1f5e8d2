"""Which rows of a sheet speak of which entries: by the slide's name, or by its sample's or patient's."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from zsmil_core.cohort.barcodes import barcode_in, barcode_of
from zsmil_core.cohort.columns import owner_columns, slide_columns
from zsmil_core.cohort.naming import EntryNames, folders_in, path_parts, without_extension
from zsmil_core.cohort.tables import Table
from zsmil_core.shared.entries import Entry, Location
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import some_of
from zsmil_core.shared.names import is_missing, name_key


@dataclass(frozen=True)
class Match:
    table: Table
    column: int
    rows: dict[str, list[int]]
    """By entry id, the numbers of its rows."""
    by_patient: set[str]
    """The entries whose rows are their patient's."""

    @property
    def unmatched(self) -> list[str]:
        used = {line for lines in self.rows.values() for line in lines}
        return [row[self.column] or f"row {line}" for line, row in self.table.rows.items() if line not in used]


def match_rows(
    tables: Sequence[Table], entries: Sequence[Entry], id_column: str | None, patient_column: str | None
) -> Match:
    """Return the rows of the one table that names entries or, if none does, their patients."""
    names, tried = EntryNames(entries), list[Match]()
    ways: list[tuple[Callable[[Table], list[int]], Callable[[Table, int], Match]]] = [
        (lambda table: slide_columns(table, id_column), partial(_by_slide, entries, names)),
        (lambda table: owner_columns(table, id_column, patient_column), partial(_by_owner, entries)),
    ]
    for columns, match in ways:
        best = [_best([match(table, column) for column in columns(table)]) for table in tables if columns(table)]
        found = [one for one in best if one.rows]
        if len(found) > 1:
            raise RefusedError(
                f"{found[0].table.name} and {found[1].table.name} both name slides. Save the right tab alone."
            )
        if found:
            return found[0]
        tried += best
    ids, cells = [entry.id for entry in entries], tried[0].unmatched
    raise RefusedError(
        f"No row of {tried[0].table.name} names a slide or its patient. It has {some_of(cells, 3) or 'no rows'}; the "
        f"slides are {some_of(ids, 3)}.{why_unmatched(cells, ids)} Mend the ids, or choose a column with --id-column."
    )


def why_unmatched(cells: Sequence[str], ids: Collection[str]) -> str:
    """Return a sentence on the first cell that is nearly one of these ids, if there is one."""

    def as_number(key: str) -> str:
        return key.removesuffix(".0").lstrip("0")

    keys, numbers = {name_key(one): one for one in ids}, {as_number(name_key(one)): one for one in ids}
    for cell in cells:
        key = without_extension(path_parts(cell)[-1])
        if key in keys:
            return f" {cell} is in another folder than the slide {keys[key]}."
        if key[:1].isdigit() and (near := numbers.get(as_number(key))):
            return f" {cell} is not {near}: ids are text, and spreadsheets change those that look like numbers."
    return ""


def _best(matches: list[Match]) -> Match:
    best = max(matches, key=lambda match: len(match.rows))
    if any(len(other.rows) == len(best.rows) and other.rows != best.rows for other in matches):
        raise RefusedError(f"Two columns of {best.table.name} name the slides differently. Choose with --id-column.")
    return best


def _by_slide(entries: Sequence[Entry], names: EntryNames, table: Table, column: int) -> Match:
    """An entry takes the rows with its name, or else those with the narrowest barcode that covers it."""
    listed = folders_in(row[column] for row in table.rows.values())
    rows, coded, by_patient = dict[str, list[int]](), defaultdict[str, list[int]](list), set()
    for line, row in table.rows.items():
        if found := names.find(row[column], f"Row {line} of {table.name}", listed):
            rows.setdefault(found, []).append(line)
        elif code := barcode_in(without_extension(name_key(row[column])), at_end=True):
            coded[code.lineage[0]].append(line)
    for entry in entries:
        own = barcode_of(entry) if coded and entry.id not in rows else None
        if own and (key := next(filter(coded.__contains__, own.lineage), None)):
            rows[entry.id] = coded[key]
            by_patient |= {entry.id} if key == own.patient else set()
    return Match(table, column, rows, by_patient)


def _by_owner(entries: Sequence[Entry], table: Table, column: int) -> Match:
    lines, rows = defaultdict[str, list[int]](list), {}
    for line, row in table.rows.items():
        if not is_missing(row[column]):
            lines[_owner_key(row[column])].append(line)
    folders = {entry.source.path.absolute().parent for entry in entries}
    above_patients = {folder.parent for folder in folders if name_key(folder.name) in lines}
    for entry in entries:
        owners = sorted(_owners(entry, lines, above_patients) & lines.keys())
        if len(owners) > 1:
            cells = " and ".join(repr(table.rows[lines[owner][0]][column]) for owner in owners)
            raise RefusedError(f"{table.name} has {cells}, and {entry.id} fits each. Add a slide_id column.")
        if owners:
            rows[entry.id] = lines[owners[0]]
    return Match(table, column, rows, set(rows))


def _owners(entry: Entry, listed: Collection[str], above_patients: Collection[Location]) -> set[str]:
    """Return who an entry may belong to: the patient that it states, else its folder and each start of its name."""
    code = barcode_of(entry)
    if stated := {_owner_key(patient) for patient in (entry.patient, code and code.patient) if patient}:
        return stated
    folder = entry.source.path.absolute().parent
    if folder.parent in above_patients and name_key(folder.name) not in listed:
        return set()  # where folders are patients, 3/1.svs is patient 3's first slide, and no slide of patient 1
    names = {name_key(entry.id), name_key(entry.title)}
    starts = {name[: end.start()] for name in names for end in re.finditer(r"[\W_]|$", name)}
    return starts | {name_key(folder.name)}


def _owner_key(name: str) -> str:
    code = barcode_in(name, at_end=True)
    return code.lineage[0] if code else name_key(name)
