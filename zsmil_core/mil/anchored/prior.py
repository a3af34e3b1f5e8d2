"""What is believed of the classifier before any label: it is the prompts', to a degree that is not yet known.

Each class's score is modelled as trust × its text score + a correction + an offset, on features that are centred and
scaled by the cohort. One hypothesis fixes the trust, the size of the correction, and whether the prompts' own
threshold holds. docs/method.md gives the reasons.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from zsmil_core.mil.anchored.pooling import Population
from zsmil_core.mil.metrics import Reals

_POOLING_ODDS = 0.15, 0.6, 0.25
_TRUSTS = 0.1, 0.3, 0.5, 0.7, 0.85, 0.95
"""The correlation of the text score with the label."""
_SHARES = 0.02, 0.1, 0.2, 0.35, 0.5, 0.75
"""How much of what the text leaves unexplained a correction can explain."""
_THRESHOLD_ERRORS = 0.1, 1.0
"""How far off the prompts' own threshold is, in standard deviations of the text score."""
_IMBALANCES = (0.3, 0.6), (1.5, 0.4)
"""How far the cohort's mean may lie from the classes' midpoint, as a share of the way to a class, with the chance of
that. The second is for a cohort that is nearly all of one class."""


@dataclass(frozen=True)
class Prior:
    """For one pooling. Arrays that start with [hypotheses] have a row for each."""

    centre: Reals
    text: Reals
    """[dim, classes]: gives text scores of unit variance."""
    basis: Reals
    """[dim, dim]: gives the correction's features, of unit mean square length."""
    log_odds: Reals
    trust: Reals
    correction: Reals
    """Its variance."""
    noise: Reals
    offset: Reals
    """[hypotheses, classes]"""
    offset_variance: Reals


def priors_for(population: Population, text: Reals | None, classes: int) -> list[Prior]:
    """Return a prior for each pooling. `text` holds the classes' prototypes."""
    # Staining shifts all of a slide's tiles together; tissue differs from tile to tile. So directions count for a
    # little more the more that tiles vary along them within slides.
    spreads, axes = np.linalg.eigh(population.within)
    emphasis = axes * (spreads.clip(0) / max(spreads.mean(), 1e-12) + 0.1) ** 0.25 @ axes.T
    poolings = population.slides.transpose(1, 0, 2)
    odds = _POOLING_ODDS if len(poolings) > 1 else (1.0,)
    contrasts = np.zeros((len(emphasis), classes)) if text is None else (text - text.mean(0)).T
    return [_prior(slides, contrasts, emphasis, chance) for slides, chance in zip(poolings, odds, strict=True)]


def _prior(slides: Reals, contrasts: Reals, emphasis: Reals, chance: float) -> Prior:
    centre, classes = slides.mean(0), contrasts.shape[1]
    centred = slides - centre
    text = emphasis @ contrasts / _size(centred @ emphasis @ contrasts)
    basis = emphasis / _size(np.linalg.norm(centred @ emphasis, axis=1))
    hypotheses = product(_TRUSTS, _SHARES, _THRESHOLD_ERRORS, _IMBALANCES)
    trust, share, error, imbalance, imbalance_chance = np.array([(*others, *last) for *others, last in hypotheses]).T
    log_odds = np.log(trust)
    if not contrasts.any():  # without text, a correction must explain all that both would have
        trust, share, error = 0 * trust, trust**2 + share * (1 - trust**2), error + 1e6
    correction, noise = share * (1 - trust**2), (1 - share) * (1 - trust**2)

    # Two guesses at the offset. The cohort's mean is one; where a class is rare, it shows as a tail in the scores.
    skew = ((centred @ text) ** 3).mean(0).clip(-1, 1) * len(slides) / (len(slides) + 40)
    by_cohort = -0.5 * (1 - noise)[:, None] * skew
    cohort_variance = (imbalance**2 + 1 / len(slides)) * (1 - noise) ** 2
    # The threshold that the prompts imply is the other.
    by_text = np.outer(trust, centre @ contrasts / _size(centred @ contrasts))
    text_variance = (np.maximum(trust, 1e-3) * error) ** 2
    variance = cohort_variance + text_variance
    fit = -0.5 * (classes - 1) * (((by_text - by_cohort) ** 2).mean(1) / variance + np.log(variance))
    offsets = (fit + np.log(imbalance_chance)).reshape(len(_TRUSTS) * len(_SHARES), -1)
    log_odds += np.log(chance) + (offsets - np.logaddexp.reduce(offsets, 1, keepdims=True)).ravel()
    offset = (by_text * cohort_variance[:, None] + by_cohort * text_variance[:, None]) / variance[:, None]
    return Prior(
        centre, text, basis, log_odds, trust, correction, noise, offset, cohort_variance * text_variance / variance
    )


def _size(values: Reals) -> float:
    return max(float(np.sqrt((values**2).mean())), 1e-6)
