"""From pooled, labelled bags to a calibrated classifier, and its calls on each patient when left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zsmil_core.mil.anchored.posterior import Linear, Posterior
from zsmil_core.mil.anchored.prior import Prior
from zsmil_core.mil.metrics import Reals, class_mean, softmax
from zsmil_core.shared.entries import Ints
from zsmil_core.shared.errors import RefusedError

_MOST_PATIENTS = 5000
"""Its memory grows with their square."""
_LOG_SCALES = np.linspace(-2.5, 2.5, 101)
_SCALE_DOUBT = 0.5
"""How far the model's own confidence may be off, as the standard deviation of a log factor."""
_UNCHECKED = 0.65
"""The factor on logits that no held-out slide can calibrate: from one slide a class, the model is too sure."""


@dataclass(frozen=True)
class Learnt:
    classifier: Linear
    held_out: Reals | None
    """[whole slides, classes]: probabilities. None unless every class has whole slides of two patients."""


def learn(priors: Sequence[Prior], pooled: Reals, targets: Ints, patients: Ints, whole: Ints) -> Learnt:
    """`pooled` [bags, poolings, dim] has a row for each slide and outline; `whole` lists those that are slides."""
    pairs, rows, counts = np.unique(np.stack([patients, targets], 1), axis=0, return_inverse=True, return_counts=True)
    if len(pairs) > _MOST_PATIENTS:
        raise RefusedError(
            f"{len(pairs):,} labelled patients exceed the anchored head's {_MOST_PATIENTS:,}. Give --method zs-mil."
        )
    means = np.zeros((len(pairs), *pooled.shape[1:]))
    np.add.at(means, rows, pooled / counts[rows, None, None])
    posterior = Posterior(priors, means, pairs[:, 1])
    classifier, classes = posterior.classifier(), targets.max() + 1
    if np.bincount(pairs[np.unique(rows[whole]), 1], minlength=classes).min() < 2:
        return Learnt(classifier.times(_UNCHECKED), None)
    logits = np.zeros((len(whole), classes))
    for patient in np.unique(patients[whole]):
        own = patients[whole] == patient
        logits[own] = posterior.classifier(np.flatnonzero(pairs[:, 0] == patient)).logits(pooled[whole[own]])
    scale = _calibration(logits, targets[whole], 1 / np.bincount(rows[whole])[rows[whole]])
    return Learnt(classifier.times(scale), softmax(scale * logits))


def _calibration(logits: Reals, targets: Ints, weights: Reals) -> float:
    """Return the factor on the logits that the held-out calls and a prior around 1 make most likely."""

    def loss(log_scale: float) -> float:
        scaled = np.exp(log_scale) * logits
        surprises = np.logaddexp.reduce(scaled, 1) - scaled[np.arange(len(targets)), targets]
        return float(weights.sum() * class_mean(surprises, targets, weights) + (log_scale / _SCALE_DOUBT) ** 2 / 2)

    return float(np.exp(min(_LOG_SCALES, key=loss)))
