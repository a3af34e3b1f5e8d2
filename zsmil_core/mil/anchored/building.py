"""From labelled bags and their cohort to an anchored head, with how far to trust it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from zsmil_core.mil.anchored.kinds import kinds_of_tissue
from zsmil_core.mil.anchored.learning import learn
from zsmil_core.mil.anchored.network import EVEN, TEXT, AnchoredHead
from zsmil_core.mil.anchored.pooling import Pooled, Pooler, Population
from zsmil_core.mil.anchored.posterior import Linear
from zsmil_core.mil.anchored.prior import priors_for
from zsmil_core.mil.examples import Example
from zsmil_core.mil.metrics import Reals, balanced_accuracy, figure_of
from zsmil_core.mil.patients import joined
from zsmil_core.mil.prototypes import PAPERS_LOGIT_SCALE, Prototypes
from zsmil_core.mil.uncertainty import conformal
from zsmil_core.shared.entries import Floats, Ints
from zsmil_core.shared.names import name_key
from zsmil_core.shared.prediction import Estimate, Figure, HeadInfo

_UNLIKE_MARGIN = 1.25
_WARM_MARGIN = 2.0
_SAMPLED_TILES = 20_000


def text_head(prototypes: Prototypes, pool: Pooler) -> AnchoredHead:
    """Return the head that no label has moved."""
    (classes, dim), poolings = prototypes.vectors.shape, pool.poolings
    weight = np.tile(prototypes.logit_scale * prototypes.vectors.astype(np.float64), (poolings, 1, 1))
    classifier = Linear(np.eye(poolings)[min(TEXT, poolings - 1)], weight, np.zeros((poolings, classes)))
    return _head(prototypes, pool.negative, classifier, np.arange(classes), np.zeros((1, dim)), 0.0)


def trained_head(
    info: HeadInfo, pool: Pooler, examples: Sequence[Example], population: Population, coverage: float
) -> tuple[AnchoredHead, HeadInfo]:
    """`info.training` describes the `examples`."""
    records, prototypes = info.training, pool.prototypes
    pooled, slides = _pool_examples(examples, pool)
    bags = np.array([one.vectors for one in pooled], np.float64)
    taught, targets = np.unique([info.classes.index(record.label) for record in records], return_inverse=True)
    patients = joined([[name_key(r.patient or "") for r in records], [r.fingerprint for r in records]])
    whole = np.flatnonzero([not record.outline for record in records])
    text = prototypes.vectors[taught].astype(np.float64) if prototypes else None
    learnt = learn(priors_for(population, text, len(taught)), bags, targets, patients, whole)

    first = np.unique([record.slide_id for record in records], return_index=True)[1]
    seen = learnt.classifier.shares @ slides[first]
    seen /= np.linalg.norm(seen, axis=1, keepdims=True)
    info = replace(info, unlike_from=_unlike_from(seen, patients[first]))
    if learnt.held_out is not None and len(taught) == len(info.classes):
        by_text = None if text is None else bags[whole] @ text.T
        info = _with_estimate(info, whole, learnt.held_out, by_text, targets[whole], patients[whole], coverage)
    # If the prompts take the labelled lesions for background, heat starts lower, or every heatmap would be cold.
    lesions = [one.highest_odds for one, record in zip(pooled, records, strict=True) if record.label != info.negative]
    warm_from = min(0.0, float(np.median(lesions)) - _WARM_MARGIN)
    start = prototypes or Prototypes(np.zeros((len(taught), bags.shape[2]), np.float32), PAPERS_LOGIT_SCALE)
    kinds = None
    if pool.poolings == 1 and len(taught) == len(info.classes):
        kinds = kinds_of_tissue([one.sample for one in pooled], targets, len(taught))
    return _head(start, pool.negative, learnt.classifier, taught, seen, warm_from, kinds), info


def _pool_examples(examples: Sequence[Example], pool: Pooler) -> tuple[list[Pooled], Reals]:
    """Return each example pooled, and the vectors of its whole slide."""
    bags, slides, tiles = [], {}, max(8, _SAMPLED_TILES // len(examples))
    for example in examples:
        pooled, name = pool(example.features()), example.record.slide_id
        if name not in slides:
            slides[name] = (pool(example.slide()) if example.record.outline else pooled).vectors
        bags.append(replace(pooled, sample=pooled.sample[:: -(-len(pooled.sample) // tiles)].copy()))
    return bags, np.array([slides[example.record.slide_id] for example in examples], np.float64)


def _unlike_from(seen: Reals, patients: Ints) -> float | None:
    """Return a distance somewhat beyond that of nearly all labelled slides from the nearest of another patient.

    A few labelled slides can be close by chance, so it is at least half of the mean distance between any two.
    """
    distances, apart = np.sqrt((2 - 2 * seen @ seen.T).clip(0)), patients[:, None] != patients
    if not apart.any():
        return None
    nearest = np.quantile(np.where(apart, distances, np.inf).min(1), 0.95, method="higher")
    return float(max(_UNLIKE_MARGIN * nearest, distances[apart].mean() / 2))


def _with_estimate(
    info: HeadInfo, whole: Ints, held_out: Reals, by_text: Reals | None, targets: Ints, patients: Ints, coverage: float
) -> HeadInfo:
    """`held_out` [slides, classes] and `by_text` [slides, poolings, classes] score the `whole` slides."""

    def accuracy(scores: Reals) -> Figure:
        return figure_of(balanced_accuracy, scores, targets, patients.tolist())

    calls = dict(zip(whole.tolist(), held_out.argmax(1), strict=True))
    records = tuple(
        replace(record, held_out=info.classes[calls[at]]) if at in calls else record
        for at, record in enumerate(info.training)
    )
    zero_shot = None if by_text is None else accuracy(by_text[:, EVEN])
    unlabelled = accuracy(by_text[:, TEXT]) if by_text is not None and info.attends_by_text else None
    level, least = conformal(held_out, targets, patients, coverage)
    by = "patient" if all(records[at].patient for at in whole) else "slide"
    estimate = Estimate(by, accuracy(held_out), zero_shot, unlabelled, level, tuple(least.tolist()))
    return replace(info, training=records, estimate=estimate)


def _head(
    start: Prototypes,
    negative: int | None,
    classifier: Linear,
    taught: Ints,
    seen: Reals,
    warm_from: float,
    kinds: tuple[Floats, Reals] | None = None,
) -> AnchoredHead:
    (classes, dim), poolings = start.vectors.shape, len(classifier.shares)
    weight, bias = np.zeros((poolings, classes, dim)), np.zeros((poolings, classes))
    weight[:, taught], bias[:, taught] = classifier.weight, classifier.bias
    arrays = {
        "text_prototypes": start.vectors,
        "background": start.background_or_empty,
        "logit_scale": start.logit_scale,
        "shares": classifier.shares,
        "weight": weight,
        "bias": bias,
        "seen": seen,
        "warm_from": warm_from,
        "kinds": kinds[0] if kinds else np.zeros((0, dim)),
        "kind_heat": kinds[1] if kinds else np.zeros((0, classes)),
    }
    tensors = {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}
    return AnchoredHead(tensors | {"labelled": torch.from_numpy(np.isin(np.arange(classes), taught))}, negative)
