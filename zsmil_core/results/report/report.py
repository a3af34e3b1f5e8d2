"""report.html."""

import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from zsmil_core.cohort.selection import Selection
from zsmil_core.results.heatmap import BLUE_TO_RED
from zsmil_core.results.report.grid import LEVELS
from zsmil_core.results.report.methods import methods_text
from zsmil_core.results.report.page import data_block, page_ends
from zsmil_core.results.report.pictures import Pictures
from zsmil_core.results.scoring import Score
from zsmil_core.results.wording import describe_colours, describe_head, describe_score, describe_trust
from zsmil_core.shared.entries import Bag, Entry, Failure
from zsmil_core.shared.prediction import Predictor, Result, Scores
from zsmil_core.shared.provenance import Origin

_MOST_PICTURED = 2500
"""In a larger cohort, only this many of the slides to review have pictures."""
_SMALL_COHORT = 150


class Report:
    """Slides' pictures wait in `spool`, so that memory does not grow with the cohort."""

    def __init__(self, head: Predictor, entries: Sequence[Entry], cache: Path, spool: IO[bytes]) -> None:
        self._head, self._entries, self._spool = head, entries, spool
        is_small = len(entries) <= _SMALL_COHORT
        self._pictures, self._shown = (Pictures(cache, 768, 160), 4) if is_small else (Pictures(cache, 300, 80), 3)
        self._blocks: dict[str, int] = {}
        self._notes: dict[str, tuple[str, ...]] = {}

    def view(self, entry: Entry, result: Result, bag: Bag, selection: Selection, scores: Scores) -> object:
        """Return what `add` takes. Several threads may call at once."""
        from zsmil_core.results.report.slide import slide_view

        if len(self._entries) > _MOST_PICTURED and not result.needs_review:
            return None
        return slide_view(entry, bag, selection, scores, self._head.info.negative, self._pictures, self._shown)

    def note(self, entry: Entry, bag: Bag) -> None:
        if isinstance(bag.origin, Origin) and bag.origin.scan.warnings:
            self._notes[entry.id] = bag.origin.scan.warnings

    def add(self, entry: Entry, view: object) -> None:
        if view and len(self._blocks) < _MOST_PICTURED:
            number = self._blocks[entry.id] = len(self._blocks)
            self._spool.write(data_block(f"slide-{number}", view))

    def write(
        self, path: Path, outcomes: Mapping[str, Result | Failure], score: Score, earlier: Mapping[str, str] | None
    ) -> None:
        """`earlier` are the calls that these replace."""
        info = self._head.info
        left_out = [(slide.label, slide.held_out) for slide in info.training if slide.held_out]
        tables = {"Training slides, each left out": left_out, "Labelled slides new to the head": list(score.pairs)}
        sampled = sum(isinstance(one, Result) and bool(one.sampled_from) for one in outcomes.values())
        summary = {
            "task": info.task,
            "classes": info.classes,
            "head": describe_head(info),
            "trust": [*describe_trust(info), *describe_score(score)],
            "confusions": [_confusion(title, pairs, info.classes) for title, pairs in tables.items() if pairs],
            "colours": describe_colours(info),
            "stops": BLUE_TO_RED.tolist(),
            "levels": LEVELS,
            "hasEarlier": earlier is not None,
            "rows": [self._row(entry, outcomes[entry.id], earlier or {}) for entry in self._entries],
            "methods": methods_text(info, self._head.id, sampled=sampled),
            "prompts": {name: prompts for name, prompts in info.prompts.items() if prompts},
            "background": info.background,
        }
        before, after = page_ends("report")
        with path.open("wb") as file:
            file.write(before + data_block("summary", summary))
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, file)
            file.write(after)

    def _row(self, entry: Entry, outcome: Result | Failure, earlier: Mapping[str, str]) -> dict[str, Any]:
        row = {"id": entry.id, "name": entry.name, "label": entry.label, "patient": entry.patient}
        if isinstance(outcome, Failure):
            return {**row, "error": outcome.reason}
        before = earlier.get(entry.id)
        return {
            **row,
            "call": outcome.prediction,
            "p": [round(p, 4) for p in outcome.probabilities.values()],
            "trained": outcome.trained_on,
            "doubts": outcome.doubts,
            "tiles": outcome.tiles,
            "sampledFrom": outcome.sampled_from,
            "notes": self._notes.get(entry.id, ()),
            "was": None if before == outcome.prediction else before,
            "block": self._blocks.get(entry.id),
        }


def _confusion(title: str, pairs: Iterable[tuple[str, str]], classes: Sequence[str]) -> dict[str, Any]:
    counts = Counter(pairs)
    return {"title": title, "counts": [[counts[label, call] for call in classes] for label in classes]}
