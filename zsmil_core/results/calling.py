"""Calling every entry with a head, and writing what comes of it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from zsmil_core.cohort.selection import select_tiles
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.uncertainty import review
from zsmil_core.results.heatmap import build_heatmap
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.results.predictions import predictions_csv
from zsmil_core.results.sinks import Deliver, Drawn, Sink
from zsmil_core.shared.choices import Heatmaps
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, some_of
from zsmil_core.shared.files import digest
from zsmil_core.shared.prediction import HeadInfo, Predictor, Result, Scores


def call_entries(
    entries: Sequence[Entry],
    failures: Sequence[Failure],
    supply: FeatureSupply,
    head: Predictor,
    out: OutFolder,
    *,
    heatmaps: Heatmaps,
    sinks: Sequence[Sink],
    on_event: OnEvent,
) -> list[Result | Failure]:
    """Return each entry's outcome, one bag in memory at a time. Heatmaps that still hold are left as they are."""
    failed, trained_on = {f.slide_id: f for f in failures}, {bag.fingerprint for bag in head.info.training}

    def call(entry: Entry) -> tuple[Result | Failure, Drawn | None]:
        try:
            bag = supply.bag(entry)
            selection = select_tiles(entry, bag)
        except SlideError as error:
            return Failure(entry.id, str(error)), None
        scores, classes = head(bag.rows(selection.rows)), head.info.classes
        result = _result(entry, scores, head.info, bag.origin.fingerprint in trained_on)
        result = replace(result, sampled_from=len(bag.sample.all_coords)) if bag.sample else result
        if heatmaps == "none" or (heatmaps == "doubtful" and not result.needs_review):
            return result, None
        if selection.corners is None:
            unplaced.append(entry.id)
            return result, None
        heatmap = build_heatmap(selection.corners, bag.origin.side_level0, scores, classes)
        key = head.id + digest(
            (bag.origin.fingerprint, heatmap.side, selection.corners.tobytes(), scores.probabilities.tobytes())
        )
        if not out.has_heatmap(entry.id, key):
            out.save_heatmap(entry.id, heatmap, key)
        return result, Drawn(heatmap, out.heatmap(entry.id), key)

    outcomes: dict[str, Result | Failure] = {}
    with_heatmap, unplaced = list[str](), list[str]()
    on_event(Progress("Predicting", 0, len(entries), "slides"))
    out.drop_heatmaps_of_other_heads(head.id)
    with ExitStack() as stack:
        receivers = [stack.enter_context(sink.opened(head, out.path, on_event)) for sink in sinks]
        for number, entry in enumerate(entries, 1):
            outcome, drawn = (failed[entry.id], None) if entry.id in failed else call(entry)
            outcomes[entry.id] = outcome = _deliver(receivers, entry, outcome, drawn)
            if drawn and isinstance(outcome, Result):
                with_heatmap.append(entry.id)
            on_event(Progress("Predicting", number, len(entries), "slides"))
        out.drop_heatmaps(keep=with_heatmap)
        out.save_predictions(predictions_csv(entries, outcomes, head))
    if unplaced:
        text = f"No heatmap for {some_of(unplaced, 3)}: the features have no positions in pixels"
        on_event(Notice(f"{text}. A .pt file has none; STAMP's need --slides or --slide-mpp."))
    return list(outcomes.values())


def _result(entry: Entry, scores: Scores, info: HeadInfo, trained_on: bool) -> Result:
    prediction, (possible, doubts) = info.classes[scores.probabilities.argmax()], review(scores, info)
    if trained_on and entry.label:
        held_out = next((bag.held_out for bag in info.training if bag.slide_id == entry.id and bag.held_out), None)
        if other := {prediction, held_out} - {entry.label, None}:
            doubts += (f"labelled {entry.label}, but looks like {min(map(str, other))}",)
    probabilities = dict(zip(info.classes, scores.probabilities.tolist(), strict=True))
    return Result(entry.id, prediction, probabilities, trained_on, len(scores.attention), possible, doubts)


def _deliver(
    receivers: list[Deliver], entry: Entry, outcome: Result | Failure, drawn: Drawn | None
) -> Result | Failure:
    for deliver in receivers:
        try:
            deliver(entry, outcome, drawn)
        except SlideError as error:
            if isinstance(outcome, Result):
                outcome, drawn = Failure(entry.id, f"{entry.title}: {error}"), None
    return outcome
