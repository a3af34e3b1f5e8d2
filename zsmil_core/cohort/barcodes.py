"""What TCGA barcodes say: `TCGA-05-4244-01Z-00-DX1` is a slide of sample 01 of patient 4244 at site 05."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from zsmil_core.shared.entries import Entry
from zsmil_core.shared.names import name_key

# R writes the hyphens as dots. After the sample come its vial, and then a slide or an aliquot for sequencing.
_BARCODE = re.compile(
    r"(?<![a-z0-9])tcga[-._][a-z0-9]{2}[-._][a-z0-9]{4}(?:[-._](?P<sample>\d\d)[a-z]?"
    r"(?:[-._]\d\d(?:[-._][a-z]{2}[a-z0-9]|[a-z](?:[-._]\w{4}[-._]\d\d)?)?)?)?(?![a-z0-9])"
)
_CPTAC = re.compile(r"(?<![a-z0-9])c3[ln]-\d{5}-\d\d(?!\d)")


@dataclass(frozen=True)
class Barcode:
    site: str
    patient: str
    sample: str | None
    """Its type: 01 to 09 are tumours, and 10 to 19 normal tissue."""
    slide: str | None

    @property
    def is_normal(self) -> bool:
        return (self.sample or "").startswith("1")

    @property
    def lineage(self) -> list[str]:
        """The barcodes that cover this one, the narrowest first and the patient's last."""
        return list(filter(None, (self.slide, self.sample and f"{self.patient}-{self.sample}", self.patient)))


def barcode_in(name: str, *, at_end: bool = False) -> Barcode | None:
    key = name_key(name)
    found = _BARCODE.search(key)
    if not found or (at_end and found.end() < len(key)):
        return None
    parts = re.split("[-._]", found[0].upper())
    return Barcode(parts[1], "-".join(parts[:3]), found["sample"], "-".join(parts) if len(parts) == 6 else None)


def barcode_of(entry: Entry) -> Barcode | None:
    return barcode_in(entry.id) or barcode_in(entry.name or "")


def is_cptac_slide(entry: Entry) -> bool:
    """A third of CPTAC's lung slides are normal tissue, and no number, such as the 24 of `C3L-00422-24`, says which."""
    return any(_CPTAC.search(name_key(name)) for name in (entry.id, entry.title))


def with_patients_and_sites(entries: Sequence[Entry]) -> tuple[Entry, ...]:
    """Return the entries with one spelling for each patient and site, and with the barcode's where they had none."""
    barcodes = list(map(barcode_of, entries))
    patients = _filled([entry.patient for entry in entries], [code.patient if code else None for code in barcodes])
    sites = _filled([entry.site for entry in entries], [code.site if code else None for code in barcodes])
    return tuple(replace(e, patient=p, site=s) for e, p, s in zip(entries, patients, sites, strict=True))


def _filled(given: list[str | None], coded: list[str | None]) -> list[str | None]:
    """A code takes the name that a column gives it on other slides, or one patient would count as two."""
    names, spellings = defaultdict[str | None, set[str]](set), dict[str, str]()
    given = [
        spellings.setdefault(name_key(value), value) if value and value != code else None
        for value, code in zip(given, coded, strict=True)
    ]
    for value, code in zip(given, coded, strict=True):
        if value and code:
            names[code].add(value)
    return [
        value or (min(names[code]) if len(names[code]) == 1 else code) for value, code in zip(given, coded, strict=True)
    ]
