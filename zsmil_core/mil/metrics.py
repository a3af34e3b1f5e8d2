"""Balanced accuracy, AUROC and F1, with intervals that count patients and not slides."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.entries import Ints
from zsmil_core.shared.prediction import Figure

Reals = NDArray[np.float64]
RESAMPLES = 2000


def softmax(logits: Reals) -> Reals:
    return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True)))


def class_mean(values: NDArray[np.generic], targets: Ints, weights: Reals) -> Reals:
    """Return the mean over the classes that are present of the values' mean in each, for each row of `weights`."""
    members = (targets[:, None] == np.unique(targets)).astype(np.float64)
    return np.asarray((weights @ (members * values.astype(np.float64)[:, None]) / (weights @ members)).mean(-1))


def balanced_accuracy(probabilities: Reals, targets: Ints, weights: Reals) -> Reals:
    return class_mean(probabilities.argmax(1) == targets, targets, weights)


def f1(probabilities: Reals, targets: Ints, weights: Reals) -> Reals:
    """The mean of each class's F1."""
    present = np.unique(targets)
    truly, called = targets[:, None] == present, probabilities.argmax(1)[:, None] == present
    return np.asarray((2 * weights @ (truly & called) / (weights @ truly + weights @ called)).mean(-1))


def auroc(probabilities: Reals, targets: Ints, weights: Reals) -> Reals:
    """The mean of each class's area against the rest."""
    areas = []
    for target in np.unique(targets):
        own, rest = np.flatnonzero(targets == target), np.flatnonzero(targets != target)
        rest = rest[np.argsort(probabilities[rest, target])]
        under = np.concatenate([np.zeros_like(weights[..., :1]), weights[..., rest].cumsum(-1)], -1)
        scores, others = probabilities[own, target], probabilities[rest, target]
        beaten = (
            under[..., np.searchsorted(others, scores, "left")] + under[..., np.searchsorted(others, scores, "right")]
        )
        areas.append((weights[..., own] * beaten).sum(-1) / (2 * weights[..., own].sum(-1) * under[..., -1]))
    return np.asarray(np.mean(areas, axis=0))


Measure = Callable[[Reals, Ints, Reals], Reals]
MEASURES: dict[str, Measure] = {"balanced_accuracy": balanced_accuracy, "auroc": auroc, "f1": f1}


def bootstrap_weights(patients: Sequence[Hashable], halves: int, rng: np.random.Generator) -> Reals:
    """Return [resamples, slides + halves]: the Bayesian bootstrap, in which a patient's slides weigh alike.

    The last columns are for made-up calls that each count as half a patient.
    """
    numbers: dict[Hashable, int] = {}
    columns = [numbers.setdefault(patient, len(numbers)) for patient in patients]
    weights = rng.exponential(size=(RESAMPLES, len(numbers)))[:, columns]
    return np.hstack([weights, rng.gamma(0.5, size=(RESAMPLES, halves))])


def figure_of(measure: Measure, probabilities: Reals, targets: Ints, patients: Sequence[Hashable]) -> Figure:
    """Half a right and half a wrong call join each class (Jeffreys's prior), so a few right calls prove little."""
    rng, present = np.random.default_rng(0), np.unique(targets)
    certain = np.eye(probabilities.shape[1])
    wrong = np.roll(present, 1) if len(present) > 1 else (present + 1) % len(certain)
    resampled = measure(
        np.vstack([probabilities, certain[present], certain[wrong]]),
        np.concatenate([targets, present, present]),
        bootstrap_weights(patients, 2 * len(present), rng),
    )
    value = float(measure(probabilities, targets, np.ones(len(targets))))
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Figure(value, min(float(low), value), max(float(high), value))
