"""The anchored head on every draw. It is closed form, so it needs no workers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zsmil_core.evaluation.cases import Case
from zsmil_core.evaluation.splits import Draw
from zsmil_core.mil.anchored.learning import learn
from zsmil_core.mil.anchored.pooling import Pooler, population_of, spread_over
from zsmil_core.mil.anchored.prior import Prior, priors_for
from zsmil_core.mil.design import COVERAGE
from zsmil_core.mil.metrics import Reals, softmax
from zsmil_core.mil.uncertainty import conformal, possible
from zsmil_core.shared.ahead import ahead
from zsmil_core.shared.entries import Ints


class AnchoredTrials:
    """A head sees the features of the slides that the shots are drawn from, and nothing of those held out."""

    def __init__(self, cases: Sequence[Case], people: Ints, pool: Pooler) -> None:
        self._cases, self._people, self._pool = cases, people, pool
        self._text = pool.prototypes.vectors.astype(np.float64) if pool.prototypes else None
        self._targets = np.array([case.target for case in cases])
        self._vectors = np.array([case.anchored for case in cases], np.float64)
        self._priors: dict[str, list[Prior]] = {}

    def run(self, draw: Draw, rows: Ints) -> tuple[Reals, NDArray[np.bool_] | None]:
        """Return the slides' probabilities, and the classes that cannot be ruled out."""
        if draw.split.fold not in self._priors:
            bags = ahead(lambda row: self._cases[row].features(), spread_over(draw.split.pool.tolist()))
            population = population_of(self._pool(reading.result()) for _, reading in bags)
            self._priors[draw.split.fold] = priors_for(population, self._text, self._targets.max() + 1)
        targets, people = self._targets[draw.training], self._people[draw.training]
        priors, vectors = self._priors[draw.split.fold], self._vectors[draw.training]
        learnt = learn(priors, vectors, targets, people, np.arange(len(targets)))
        probabilities = softmax(learnt.classifier.logits(self._vectors[rows]))
        if learnt.held_out is None:
            return probabilities, None
        return probabilities, possible(probabilities, conformal(learnt.held_out, targets, people, COVERAGE)[1])
