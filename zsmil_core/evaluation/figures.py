"""Each head's figures over the draws."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zsmil_core.evaluation.protocol import ZERO_SHOT, Part, Shots
from zsmil_core.evaluation.splits import Draw
from zsmil_core.mil.design import Design
from zsmil_core.mil.metrics import MEASURES, RESAMPLES, Reals, bootstrap_weights, class_mean
from zsmil_core.shared.entries import Ints
from zsmil_core.shared.prediction import Figure


@dataclass(frozen=True)
class Outcome:
    """One head on one draw: its probabilities for the held-out slides, and their measures."""

    design: Design
    part: Part
    draw: Draw
    probabilities: Reals
    measures: Mapping[str, float]
    possible: NDArray[np.bool_] | None
    """[slides, classes]: what cannot be ruled out, if the head can tell."""

    @property
    def rows(self) -> Ints:
        return self.draw.split.held_out[self.part]


@dataclass(frozen=True)
class Line:
    """One head at one number of shots."""

    design: Design
    part: Part
    shots: Shots
    draws: int
    mean: Mapping[str, float]
    spread: Mapping[str, float]
    """The standard deviation over the draws."""
    gain: Figure | None
    """Balanced accuracy less that of zero-shot, on the same slides."""


def outcome_of(
    design: Design, part: Part, draw: Draw, probabilities: Reals, possible: NDArray[np.bool_] | None, targets: Ints
) -> Outcome:
    own = targets[draw.split.held_out[part]]
    measures = {name: float(measure(probabilities, own, np.ones(len(own)))) for name, measure in MEASURES.items()}
    return Outcome(design, part, draw, probabilities, measures, possible)


def summarise(outcomes: Sequence[Outcome], targets: Ints, groups: Ints) -> list[Line]:
    cells = defaultdict[tuple[Design, Part, Shots], list[Outcome]](list)
    for outcome in outcomes:
        cells[outcome.design, outcome.part, outcome.draw.shots].append(outcome)
    lines = []
    for (design, part, shots), own in cells.items():
        values = {name: [outcome.measures[name] for outcome in own] for name in MEASURES}
        mean = {name: float(np.mean(some)) for name, some in values.items()}
        spread = {name: float(np.std(some, ddof=len(own) > 1)) for name, some in values.items()}
        others = None if design == ZERO_SHOT else cells.get((ZERO_SHOT, part, shots))
        lines.append(
            Line(design, part, shots, len(own), mean, spread, _gain(own, others, targets, groups) if others else None)
        )
    return lines


def _gain(own: Sequence[Outcome], others: Sequence[Outcome], targets: Ints, groups: Ints) -> Figure:
    """The interval allows for other draws (Student's t) and for other held-out patients (the bootstrap) together."""
    gains, total, times = [], np.zeros(len(targets)), np.zeros(len(targets))
    for one, other in zip(own, others, strict=True):
        gains.append(one.measures["balanced_accuracy"] - other.measures["balanced_accuracy"])
        right, right_too = (outcome.probabilities.argmax(1) == targets[one.rows] for outcome in (one, other))
        total[one.rows] += right.astype(int) - right_too
        times[one.rows] += 1
    rng, seen = np.random.default_rng(0), times > 0
    # Half a gained and half a lost call join each class, or a few slides that all agree would leave no doubt.
    classes = np.unique(targets)
    errors = class_mean(
        np.concatenate([total[seen] / times[seen], np.repeat([1, -1], len(classes))]),
        np.concatenate([targets[seen], classes, classes]),
        bootstrap_weights(groups[seen].tolist(), 2 * len(classes), rng),
    )
    errors -= errors.mean()
    by_fold = defaultdict[str, list[float]](list)  # folds differ by their patients, which is counted already
    for one, gain in zip(own, gains, strict=True):
        by_fold[one.draw.split.fold].append(gain)
    if len(repeats := np.mean(list(by_fold.values()), axis=0)) > 1:
        errors += rng.standard_t(len(repeats) - 1, RESAMPLES) * np.std(repeats, ddof=1) / np.sqrt(len(repeats))
    value, reach = float(np.mean(gains)), float(np.percentile(np.abs(errors), 95))
    return Figure(value, value - reach, value + reach)
