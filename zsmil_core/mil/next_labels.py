"""Which slides would teach a linear head most."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from zsmil_core.mil.metrics import Reals
from zsmil_core.shared.entries import Ints

_NOISE, _OFFSET = 0.12, 0.1
"""A label's variance and the offset's deviation, beside slides of unit mean square length."""
_LEAST_DOUBT = 0.05


def doubt_of(logits: Reals, *, trained: bool) -> Reals:
    """Return how close each call is, from 0 to 1. Prompts alone are often biased, so their scores are centred first."""
    if not trained:
        logits = logits - logits.mean(0)
        logits = 0.7 * logits / max(logits.std(), 1e-9)
    second, first = np.sort(logits, 1)[:, -2:].T
    return np.asarray(1 - np.tanh((first - second) / 2))


def most_telling(slides: Reals, doubt: Reals, labelled: NDArray[np.bool_], patients: Ints) -> Iterator[int]:
    """Yield unlabelled slides, each the one whose label most narrows what is believed of the doubtful ones.

    A slide like one that is labelled or was yielded narrows little, and so does one that is like no other. A patient
    comes a second time only when no other is left.
    """
    centred = slides - slides.mean(0)
    rows = np.column_stack([centred / max(np.sqrt((centred**2).sum(1).mean()), 1e-9), np.full(len(slides), _OFFSET)])
    weights, left = doubt + _LEAST_DOUBT, ~labelled
    asked = (rows.T * weights) @ rows
    spread = np.linalg.inv(np.eye(rows.shape[1]) + rows[labelled].T @ rows[labelled] / _NOISE)
    while left.any():
        moves = rows @ spread
        variances = (moves * rows).sum(1) + _NOISE
        gains = weights * ((moves @ asked) * moves).sum(1) / variances
        new = left & ~np.isin(patients, patients[~left])
        best = int(np.where(new if new.any() else left, gains, -1).argmax())
        yield best
        left[best] = False
        spread -= np.outer(moves[best], moves[best]) / variances[best]
