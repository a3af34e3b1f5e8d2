"""Which classes cannot be ruled out, and which calls need a second look. Free of PyTorch."""

import numpy as np
from numpy.typing import NDArray

from zsmil_core.mil.metrics import Reals
from zsmil_core.shared.entries import Ints
from zsmil_core.shared.prediction import HeadInfo, Scores

NEARLY = 0.8
"""A class that is this many times as likely as the call is never ruled out."""
COLD = 0.25
"""If no tile has this much heat, none looks like any class."""
CLOSE = 2.0
"""A call is close unless it is this many times as likely as the next class."""


def conformal(held_out: Reals, targets: Ints, patients: Ints, wanted: float) -> tuple[float, Reals]:
    """Return the level that the labels support, up to `wanted`, and each class's least probability at that level.

    Each patient gives one slide to a class, since a patient's slides are not independent.
    """
    own = [
        held_out[targets == c, c][np.unique(patients[targets == c], return_index=True)[1]]
        for c in range(held_out.shape[1])
    ]
    level = min(wanted, *(len(some) / (len(some) + 1) for some in own))
    return level, np.array([np.sort(some)[max(1, int((len(some) + 1) * (1 - level) + 1e-9)) - 1] for some in own])


def possible(probabilities: NDArray[np.floating], least: Reals) -> NDArray[np.bool_]:
    """Return which classes cannot be ruled out. The call never is, nor a class that is nearly as likely."""
    return np.asarray(probabilities >= np.minimum(least, NEARLY * probabilities.max(-1, keepdims=True)))


def review(scores: Scores, info: HeadInfo) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the classes that cannot be ruled out, if the head can tell, and the reasons to review the call."""
    order = np.argsort(-scores.probabilities, kind="stable")
    kept = possible(scores.probabilities, np.array(info.estimate.least)) if info.estimate else None
    classes = () if kept is None else tuple(info.classes[at] for at in order if kept[at])
    reasons = []
    if len(classes) > 1:
        reasons.append(f"cannot rule out {' or '.join(classes[1:])}")
    elif scores.probabilities[order[0]] < CLOSE * scores.probabilities[order[1]]:
        reasons.append(f"close call with {info.classes[order[1]]}")
    if info.attends_by_text and not info.negative and scores.heat.max() < COLD:
        reasons.append("no tissue looks like any class")
    if info.unlike_from is not None and scores.distance > info.unlike_from:
        reasons.append("unlike any labelled slide")
    return classes, tuple(reasons)
