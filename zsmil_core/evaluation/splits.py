"""Splitting the slides, and drawing the shots."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zsmil_core.evaluation.cases import Case
from zsmil_core.evaluation.protocol import Part, Protocol, Shots
from zsmil_core.shared.entries import Ints
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import counted, some_of
from zsmil_core.shared.names import column_key, is_missing, name_key

_TEST_SHARE, _VALIDATION_SHARE = 0.3, 0.2
"""Of all slides, and of the rest."""
_PARTS = {
    **dict.fromkeys(("train", "training"), "pool"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Split:
    """Slides, by their place in the list of cases."""

    fold: str
    pool: Ints
    held_out: Mapping[Part, Ints]
    unused: tuple[int, ...] = ()
    """A column's validation slides, which only the paper's first table scores."""


@dataclass(frozen=True)
class Draw:
    """Every head meets the same draws. One with fewer shots is a part of one with more."""

    split: Split
    number: int
    shots: Shots
    training: Ints
    seed: int


def make_draws(
    cases: Sequence[Case], people: Ints, groups: Ints, classes: Sequence[str], protocol: Protocol
) -> list[Draw]:
    targets = np.array([case.target for case in cases], np.int64)
    draws, learns_nothing = [], all(design.method == "zero-shot" for design, _ in protocol.arms(has_text=True))
    for at, split in enumerate(_splits(cases, targets, groups, protocol)):
        for part, rows in [("training", split.pool), *split.held_out.items()]:
            if lacking := [name for target, name in enumerate(classes) if target not in targets[rows]]:
                raise RefusedError(
                    f"No {lacking[0]} slide is left for {part}{f' in fold {split.fold}' if split.fold else ''}: too "
                    f"few {protocol.split_by}s have that label. Label more, or give "
                    + ("fewer --folds." if protocol.folds else "another split.")
                )
        for number in range(at * protocol.draws, (at + 1) * protocol.draws):
            rng = np.random.default_rng([protocol.seed, 1, number])
            queues = [_one_a_patient(split.pool[targets[split.pool] == c], people, rng) for c in range(len(classes))]
            seed = int(rng.integers(2**32))
            for shots in protocol.shot_counts:
                training = split.pool if shots == "all" else _first(0 if learns_nothing else shots, queues, classes)
                draws.append(Draw(split, number, shots, training, seed))
    return draws


def _one_a_patient(rows: Ints, people: Ints, rng: np.random.Generator) -> Ints:
    shuffled = rng.permutation(rows)
    return rng.permutation(shuffled[np.unique(people[shuffled], return_index=True)[1]])


def _first(shots: int, queues: Sequence[Ints], classes: Sequence[str]) -> Ints:
    size, name = min(zip(map(len, queues), classes, strict=True))
    if size < shots:
        raise RefusedError(
            f"--shots {shots} is too many: once slides are held out, {name} has {counted(size, 'patient')} to draw "
            f"from. Give --shots {size} or fewer, or label more."
        )
    return np.concatenate([queue[:shots] for queue in queues])


def _splits(cases: Sequence[Case], targets: Ints, groups: Ints, protocol: Protocol) -> Iterator[Split]:
    rng, everyone = np.random.default_rng([protocol.seed, 0]), np.arange(len(cases))

    def deal(rows: Ints, shares: Sequence[float]) -> list[Ints]:
        parts = _deal(targets[rows], groups[rows], np.array(shares), rng)
        return [rows[parts == part] for part in range(len(shares))]

    validation = None
    if protocol.split_column:
        tests = _by_column(cases, groups, protocol.split_column)
        if tests.keys() <= _PARTS.keys():
            parts = dict.fromkeys(_PARTS.values(), everyone[:0]) | {_PARTS[name]: tests[name] for name in tests}
            validation = parts["validation"] if len(parts["validation"]) else None
            tests = {"": parts["test"]}
    elif protocol.folds:
        tests = {str(fold): rows for fold, rows in enumerate(deal(everyone, [1 / protocol.folds] * protocol.folds))}
    else:
        tests = {"": deal(everyone, [1 - _TEST_SHARE, _TEST_SHARE])[1]}
    for fold, test in tests.items():
        pool = np.setdiff1d(everyone, test if validation is None else np.concatenate([test, validation]))
        if not protocol.paper:
            yield Split(fold, pool, {"test": test}, () if validation is None else tuple(validation.tolist()))
        elif validation is not None:
            yield Split(fold, pool, {"validation": validation, "test": test})
        else:
            pool, own = deal(pool, [1 - _VALIDATION_SHARE, _VALIDATION_SHARE])
            yield Split(fold, pool, {"validation": own, "test": test})


def _deal(targets: Ints, groups: Ints, shares: np.ndarray, rng: np.random.Generator) -> Ints:
    """Return each slide's part. Groups go in random order to the part that most lacks their classes."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((groups.max(initial=-1) + 1, targets.max(initial=0) + 1))
    np.add.at(counts, (groups, targets), 1)
    counts /= np.maximum(counts.sum(0), 1)
    order = rng.permutation(len(counts))
    # A group with a large share of a class goes first, so that small ones can even the parts out.
    order = order[np.argsort(-np.where(counts.max(1) > 0.1, counts.max(1), 0)[order], kind="stable")]
    filled, parts = np.zeros((len(shares), counts.shape[1])), np.zeros(len(counts), np.int64)
    for group in order:
        parts[group] = np.argmin(filled @ counts[group] / shares - 1e-12 * shares)
        filled[parts[group]] += counts[group]
    return parts[groups]


def _by_column(cases: Sequence[Case], groups: Ints, column: str) -> dict[str, Ints]:
    """Return the slides with each value."""
    values = []
    for case in cases:
        cells = {column_key(key): cell for key, cell in case.entry.metadata.items()}
        if is_missing(cell := cells.get(column_key(column))):
            known = some_of(list(case.entry.metadata), 20)
            raise RefusedError(f"--split-column {column}: {case.entry.id} has no such value. Its columns are {known}.")
        if " | " in (key := name_key(cell or "")):
            raise RefusedError(f"--split-column {column}: the rows of {case.entry.id} give it {cell}. Keep one.")
        values.append(next((name for name in _PARTS if _PARTS[name] == _PARTS.get(key)), key))
    first: dict[int, int] = {}
    for row, group in enumerate(groups.tolist()):
        if values[other := first.setdefault(group, row)] != values[row]:
            raise RefusedError(
                f"--split-column {column} puts {cases[other].entry.id} in {values[other]} and {cases[row].entry.id} in "
                f"{values[row]}, but they share a patient, a picture or a held-out site. Put them together."
            )
    names = sorted(set(values))
    if len(names) < 2 or (set(names) & _PARTS.keys() and not {"train", "test"} <= set(names) <= _PARTS.keys()):
        raise RefusedError(
            f"--split-column {column} has {some_of(names)}. It needs train and test (and may have val), or the names "
            "of two folds or more."
        )
    return {name: np.flatnonzero(np.array(values) == name) for name in names}
