"""The classifier after the labels: Bayesian linear regression, averaged over hypotheses by their evidence.

It is closed form, and so is leaving a patient out, the weighing of the hypotheses included.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zsmil_core.mil.anchored.prior import Prior
from zsmil_core.mil.metrics import Reals, softmax
from zsmil_core.shared.entries import Ints


@dataclass(frozen=True)
class Linear:
    shares: Reals
    """[poolings], summing to 1."""
    weight: Reals
    """[poolings, classes, dim]"""
    bias: Reals

    def times(self, factor: float) -> "Linear":
        return Linear(self.shares, factor * self.weight, factor * self.bias)

    def logits(self, pooled: Reals) -> Reals:
        """Return [slides, classes] for vectors [slides, poolings, dim]."""
        return np.asarray(self.shares @ (np.einsum("spd,pcd->spc", pooled, self.weight) + self.bias))


class Posterior:
    """`pooled` [rows, poolings, dim] has one row for each patient and class. Every class weighs the same in all."""

    def __init__(self, priors: Sequence[Prior], pooled: Reals, targets: Ints) -> None:
        self._parts = [_Part(prior, pooled[:, at], targets) for at, prior in enumerate(priors)]

    def classifier(self, without: Ints | None = None) -> Linear:
        solved = [part.solved(without) for part in self._parts]
        log_odds = np.array([log_odds for log_odds, _ in solved])
        belief = np.exp(log_odds - np.logaddexp.reduce(log_odds, axis=None))
        shares = belief.sum(1)
        priors = [part.prior for part in self._parts]
        variance = sum(own @ (prior.noise + prior.correction / 2) for own, prior in zip(belief, priors, strict=True))
        scale = np.sqrt(priors[0].text.shape[1] - 1) / variance
        lines = [part.line(odds, duals) for part, (odds, duals) in zip(self._parts, solved, strict=True)]
        return Linear(shares, *(scale * np.array(values) for values in zip(*lines, strict=True)))


class _Part:
    """One pooling. All is held in the eigenbasis of the rows' kernel, where every hypothesis is nearly diagonal."""

    def __init__(self, prior: Prior, pooled: Reals, targets: Ints) -> None:
        self.prior, classes = prior, prior.text.shape[1]
        shares = 1 / np.bincount(targets)  # in all, the rows weigh as much as the even set that would tell as much
        root = np.sqrt(shares[targets] / shares.mean())[:, None]
        centred = pooled - prior.centre
        features = root * (centred @ prior.basis)
        strengths, self._rows = np.linalg.eigh(features @ features.T)
        self._features, self._ones = self._rows.T @ features @ prior.basis, (self._rows.T @ root)[:, 0]
        labels = (classes * np.eye(classes)[targets] - 1) / np.sqrt(classes - 1)
        labels, text = (self._rows.T @ (root * values) for values in (labels, centred @ prior.text))
        misses = labels - prior.trust[:, None, None] * text - self._ones[:, None] * prior.offset[:, None]
        self._inverse = 1 / (np.outer(prior.correction, strengths.clip(0)) + prior.noise[:, None])
        self._growth = 1 + prior.offset_variance * (self._inverse @ self._ones**2)
        self._duals = self._solve(misses)
        log_determinant = np.log(self._growth) - np.log(self._inverse).sum(1)
        self._log_odds = prior.log_odds - (classes - 1) / 2 * ((misses * self._duals).sum(1).mean(1) + log_determinant)

    def solved(self, without: Ints | None) -> tuple[Reals, Reals]:
        """Return each hypothesis's log posterior and dual weights, as if these rows had never been labelled."""
        if without is None:
            return self._log_odds, self._duals
        rows = self._rows[without]
        columns = self._solve(rows.T)
        block, own = rows @ columns, rows @ self._duals
        misses = np.linalg.solve(block, own)
        surprise = (own * misses).sum(1).mean(1) - np.linalg.slogdet(block)[1]
        return self._log_odds + (own.shape[2] - 1) / 2 * surprise, self._duals - columns @ misses

    def line(self, log_odds: Reals, duals: Reals) -> tuple[Reals, Reals]:
        """Return the mean weight [classes, dim] and bias over the hypotheses."""
        prior, belief = self.prior, softmax(log_odds)
        weight = (
            belief @ prior.trust * prior.text.T + np.tensordot(belief * prior.correction, duals, 1).T @ self._features
        )
        offset = belief @ (prior.offset + prior.offset_variance[:, None] * (self._ones @ duals))
        return weight, offset - weight @ prior.centre

    def _solve(self, values: Reals) -> Reals:
        """Apply each hypothesis's inverse covariance, a diagonal less one term for the offset."""
        along = (self._inverse * self._ones)[:, :, None]
        common = (self.prior.offset_variance / self._growth)[:, None, None] * (along.transpose(0, 2, 1) @ values)
        return np.asarray(self._inverse[:, :, None] * values - along * common)
