"""Calling every entry with a head, and writing what comes of it."""

from collections.abc import Sequence

from zsmil_core.features.supply import FeatureSupply
from zsmil_core.results.heatmap import build_heatmap
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.results.predictions import predictions_csv
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import OnEvent, Progress
from zsmil_core.shared.files import digest
from zsmil_core.shared.prediction import Predictor, Result


def call_entries(
    entries: Sequence[Entry],
    failures: Sequence[Failure],
    supply: FeatureSupply,
    head: Predictor,
    out: OutFolder,
    *,
    heatmaps: bool,
    on_event: OnEvent,
) -> list[Result | Failure]:
    """Return each entry's outcome, one bag in memory at a time. Heatmaps that still hold are left as they are."""
    outcomes: dict[str, Result | Failure] = {failure.slide_id: failure for failure in failures}
    classes, trained_on = head.info.classes, {slide.fingerprint for slide in head.info.training}
    todo = [entry for entry in entries if entry.id not in outcomes]
    drawn = set()
    on_event(Progress("Predicting", 0, len(todo), "slides"))
    for number, entry in enumerate(todo, 1):
        try:
            bag = supply.bag(entry)
        except SlideError as error:
            outcomes[entry.id] = Failure(entry.id, str(error))
        else:
            scores = head(bag.features)
            probabilities = dict(zip(classes, scores.probabilities.tolist(), strict=True))
            call, seen = classes[scores.probabilities.argmax()], bag.origin.scan.fingerprint in trained_on
            outcomes[entry.id] = Result(entry.id, call, probabilities, seen, len(bag.coords))
            if heatmaps:
                key = digest((head.id, bag.origin.scan, scores.probabilities.tobytes()))
                if not out.has_heatmap(entry.id, key):
                    out.save_heatmap(entry.id, build_heatmap(bag, scores, classes), key)
                drawn.add(entry.id)
        on_event(Progress("Predicting", number, len(todo), "slides"))
    out.drop_heatmaps(keep=drawn)
    out.save_predictions(predictions_csv(entries, outcomes, head))
    return [outcomes[entry.id] for entry in entries]
