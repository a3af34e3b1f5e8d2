"""Which slides must stay on one side of any split."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from zsmil_core.evaluation.cases import Case
from zsmil_core.mil.examples import two_labels
from zsmil_core.mil.metrics import class_mean
from zsmil_core.mil.patients import patients_of
from zsmil_core.shared.choices import SplitBy
from zsmil_core.shared.entries import Entry, Ints
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted, some_of
from zsmil_core.shared.names import name_key

_SITE_GIVES_AWAY = 0.4
"""How much of the way from chance to perfect the site alone may go before the user is told."""


def group_cases(cases: Sequence[Case], split_by: SplitBy, on_event: OnEvent) -> tuple[Ints, Ints]:
    """Return each slide's patient and its group, as numbers. Copies of one slide count as one patient."""
    if nameless := [case.entry.id for case in cases if not case.entry.patient]:
        text = f"No patient is given for {counted(len(nameless), 'slide')} ({some_of(nameless, 3)})"
        on_event(Notice(f"{text}, so each counts as one. If some share a patient, the figures are too high.", True))
    first: dict[str, Entry] = {}
    for case in cases:
        if (twin := first.setdefault(case.id, case.entry)).label != case.entry.label:
            raise two_labels((twin.id, twin.label), (case.entry.id, case.entry.label))
    if len(first) < len(cases):
        on_event(Notice(f"Only {len(first):,} of the {len(cases):,} slides differ. Copies count as one patient."))
    entries, pictures = [case.entry for case in cases], [case.picture for case in cases]
    sites = [name_key(case.entry.site or "") for case in cases]
    people = patients_of(entries, pictures)
    if split_by == "patient":
        _warn_of_sites(sites, np.array([case.target for case in cases]), people, on_event)
        return people, people
    if siteless := [case.entry.id for case in cases if not case.entry.site]:
        raise RefusedError(f"--split-by site: no site is given for {some_of(siteless)}. Add a column named site.")
    return people, patients_of(entries, pictures, sites)


def _warn_of_sites(sites: Sequence[str], targets: Ints, people: Ints, on_event: OnEvent) -> None:
    """Call each patient by the class that the other patients of its site most over-represent."""
    patients = {
        (person, site, target) for person, site, target in zip(people.tolist(), sites, targets.tolist(), strict=True)
    }
    counts, sizes = defaultdict[str, Counter[int]](Counter), Counter(target for _, _, target in patients)
    for _, site, target in patients:
        counts[site][target] += 1
    chance, right = 1 / len(sizes), []
    for _, site, target in patients:
        shares = {other: (counts[site][other] - (other == target)) / size for other, size in sizes.items()}
        best = [other for other, share in shares.items() if share == max(shares.values())]
        right.append((target in best) / len(best) if site else chance)
    accuracy = class_mean(np.array(right), np.array([target for _, _, target in patients]), np.ones(len(right)))
    if accuracy > chance + _SITE_GIVES_AWAY * (1 - chance):
        text = f"The site alone gives the label away (balanced accuracy {accuracy:.0%}), so a head may score well"
        on_event(Notice(f"{text} by knowing the hospital. Hold hospitals out with --split-by site.", warning=True))
