"""A head, its estimate and its calls in plain words, for the terminal and the report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from zsmil_core.results.predictions import labels_taught
from zsmil_core.results.scoring import Score
from zsmil_core.shared.events import counted, some_of
from zsmil_core.shared.prediction import HeadInfo, Result

AGGREGATOR_NAMES = {"bgap": "BGAP", "bgmp": "BGMP", "abmil": "ABMIL", "transmil": "TransMIL"}
_MEASURES = {"balanced_accuracy": "balanced accuracy", "auroc": "AUROC", "f1": "F1"}


def padded(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return a table with each cell as wide as its column. Cells past the shortest row are dropped."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    return [list(map(str.ljust, row, widths)) for row in rows]


def describe_head(info: HeadInfo) -> str:
    name = f"ZS-MIL with {AGGREGATOR_NAMES[info.recipe.aggregator]}" if info.recipe else info.method
    if not info.training:
        return f"{name}, from the prompts alone"
    counts = Counter(label for _, label in {(bag.slide_id, bag.label) for bag in info.training})
    outlines = sum(bool(bag.outline) for bag in info.training)
    kind = f" (slides, with {counted(outlines, 'outline')})" if outlines else ""
    return f"{name}, trained on {', '.join(f'{counts[label]:,} × {label}' for label in info.classes)}{kind}"


def describe_colours(info: HeadInfo) -> str:
    if info.recipe and info.recipe.aggregator != "bgap":
        return (
            "Heatmaps show attention, relative within each slide: red is where the head looked, and need not be tumour."
        )
    what = f"anything but {info.negative}" if info.negative else "the slide's call"
    if info.method == "anchored" and info.training and not info.attends_by_text:
        return f"Heatmaps have one scale for all slides: red is tissue found mostly on slides labelled as {what}."
    return f"Heatmaps have one scale for all slides: red is tissue that looks like {what}."


def describe_trust(info: HeadInfo) -> Iterator[str]:
    estimate = info.estimate
    if estimate is None:
        if not info.training:
            why = "nothing was learnt from labels, and the probabilities are not calibrated"
        elif info.recipe:
            why = "zs-mil would have to be trained anew for each patient, and is not calibrated. Use `zsmil evaluate`"
        else:
            why = "it needs whole labelled slides of two patients in each class. The probabilities are only a guide"
        yield f"No estimate of accuracy: {why}."
        return
    slides = [slide for slide in info.training if slide.held_out]
    wrong = [slide.slide_id for slide in slides if slide.held_out != slide.label]
    yield (
        f"Leaving out one {estimate.by} at a time, it is right on {len(slides) - len(wrong):,} of "
        f"{counted(len(slides), 'labelled slide')}: balanced accuracy {estimate.accuracy}."
    )
    if estimate.zero_shot:
        yield f"Zero-shot on the same slides: {estimate.zero_shot}."
    if estimate.unlabelled:
        yield f"This head with no labels, on the same slides: {estimate.unlabelled}."
    if (prompts := estimate.unlabelled or estimate.zero_shot) and prompts.high < 1 / len(info.classes):
        yield "Warning: the labels contradict the prompts more often than chance would. Check that none are swapped."
    if estimate.by == "slide":
        yield "Some slides have no patient id, so this is by slide. If patients have several slides, it is too high."
    if hard := sum(slide.chosen == "suggested" for slide in slides):
        yield (
            f"{hard:,} of them were suggested for being hard, which biases this estimate. For a fair one, label "
            "those that `zsmil suggest --random N` names."
        )
    if fair := [slide.held_out == slide.label for slide in slides if slide.chosen == "random"]:
        yield f"On the audit slides, which were drawn at random, it is right on {sum(fair):,} of {len(fair):,}."
    if wrong:
        yield f"Wrong when left out, so worth checking: {some_of(wrong)}."
    yield (
        f"For {estimate.coverage:.0%} of slides or more, the true class is the call or one that is named as possible."
    )


def describe_misfits(results: Sequence[Result], info: HeadInfo) -> Iterator[str]:
    taught = [(result, labels_taught(result.slide_id, info)) for result in results if result.trained_on]
    if misfits := [result.slide_id for result, labels in taught if labels and result.prediction not in labels]:
        yield f"Warning: the head contradicts the labels of {some_of(misfits)}, although it was trained on them."


def describe_score(score: Score) -> Iterator[str]:
    if score.pairs:
        right = sum(label == call for label, call in score.pairs)
        new = "from patients new" if score.by_patient else "new"
        yield f"Right on {right:,} of {counted(len(score.pairs), 'labelled slide')} {new} to the head."
        if not score.by_patient:
            yield "Patient ids are missing. If any of these shares a patient with a training slide, that is too high."
        yield from (f"Their {_MEASURES[name]}: {figure}." for name, figure in score.measures.items())
        if score.left_out:
            yield f"Left out, as the head was trained on the slide or its patient: {some_of(score.left_out)}."
