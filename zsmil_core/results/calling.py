"""Calling every entry with a head, and writing what comes of it."""

import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from zsmil_core.cohort.selection import select_tiles
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.results.heatmap import build_heatmap
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.results.predictions import predictions_csv, result_of
from zsmil_core.results.report.report import Report
from zsmil_core.results.scoring import Score, score_results
from zsmil_core.results.sinks import Deliver, Drawn, Sink
from zsmil_core.shared.ahead import ahead
from zsmil_core.shared.choices import Heatmaps
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, some_of
from zsmil_core.shared.files import digest
from zsmil_core.shared.prediction import Predictor, Result
from zsmil_core.shared.workers import usable_cores

_MOST_THREADS = 4


@dataclass(frozen=True)
class _Called:
    outcome: Result | Failure
    drawn: Drawn | None = None
    view: object = None
    lacks_positions: bool = False


def call_entries(
    entries: Sequence[Entry],
    failures: Sequence[Failure],
    supply: FeatureSupply,
    head: Predictor,
    out: OutFolder,
    *,
    kept: Collection[str],
    heatmaps: Heatmaps,
    sinks: Sequence[Sink],
    on_event: OnEvent,
) -> tuple[list[Result | Failure], Score]:
    """Return each entry's outcome, with few bags in memory. Heatmaps that still hold are left as they are.

    The `kept` entries are there only so that the folder loses nothing: they get no new heatmap, and go to no sink.
    """
    failed, trained_on = {f.slide_id: f for f in failures}, {bag.fingerprint for bag in head.info.training}

    def call(entry: Entry) -> _Called:
        if entry.id in failed:
            return _Called(failed[entry.id])
        try:
            bag = supply.bag(entry)
            selection = select_tiles(entry, bag)
        except SlideError as error:
            return _Called(Failure(entry.id, str(error)))
        scores = head(bag.rows(selection.rows))
        result = result_of(entry, bag, scores, head.info, bag.origin.fingerprint in trained_on)
        report.note(entry, bag)
        is_asked_for = heatmaps == "all" or (heatmaps == "doubtful" and result.needs_review)
        if not (out.heatmap(entry.id).exists() if entry.id in kept else is_asked_for):
            return _Called(result)
        if selection.corners is None:
            return _Called(result, lacks_positions=True)
        heatmap = build_heatmap(selection.corners, bag.origin.side_level0, scores, head.info.classes)
        made_of = bag.origin.fingerprint, heatmap.side, selection.corners.tobytes(), scores.probabilities.tobytes()
        drawn = Drawn(heatmap, out.heatmap(entry.id), head.id + digest(made_of))
        if entry.id in kept and not out.has_heatmap(entry.id, drawn.key):
            return _Called(result)
        return _Called(result, drawn, report.view(entry, result, bag, selection, scores))

    outcomes, with_heatmap, unplaced = dict[str, Result | Failure](), list[str](), list[str]()
    on_event(Progress("Predicting", 0, len(entries), "slides"))
    out.drop_heatmaps_of_other_heads(head.id)
    threads = min(_MOST_THREADS, max(2, usable_cores()))
    with ExitStack() as stack:
        spool = stack.enter_context(tempfile.TemporaryFile(dir=out.cache))
        report = Report(head, entries, out.cache / "pictures", spool)
        receivers = [stack.enter_context(sink.opened(head, out.path, on_event)) for sink in sinks]
        for entry, calling in stack.enter_context(closing(ahead(call, entries, threads))):
            called = calling.result()
            if called.drawn and not out.has_heatmap(entry.id, called.drawn.key):
                out.save_heatmap(entry.id, called.drawn.heatmap, called.drawn.key)
            own = [] if entry.id in kept else receivers
            outcomes[entry.id] = outcome = _deliver(own, entry, called.outcome, called.drawn)
            if called.drawn and isinstance(outcome, Result):
                with_heatmap.append(entry.id)
                report.add(entry, called.view)
            unplaced += [entry.id] if called.lacks_positions else []
            on_event(Progress("Predicting", len(outcomes), len(entries), "slides"))
        out.drop_heatmaps(keep=with_heatmap)
        out.save_predictions(predictions_csv(entries, outcomes, head))
        score = score_results(entries, [one for one in outcomes.values() if isinstance(one, Result)], head.info)
        out.save_scores(score.to_csv() if score.measures else None)
        out.save_report(lambda path: report.write(path, outcomes, score, out.earlier_calls(head.info.classes)))
    if unplaced:
        text = f"No heatmap for {some_of(unplaced, 3)}: the features have no positions in pixels"
        on_event(Notice(f"{text}. A .pt file has none; STAMP's need --slides or --slide-mpp."))
    return list(outcomes.values()), score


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
