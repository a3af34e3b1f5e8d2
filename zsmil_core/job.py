"""One command's work in one folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from zsmil_core.features.choosing import choose_supply
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import Supplied
from zsmil_core.mil.examples import gather_examples
from zsmil_core.mil.lesson import Lesson
from zsmil_core.mil.prototypes import Prototypes, cached_prototypes
from zsmil_core.mil.task import Task
from zsmil_core.results.calling import call_entries
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.results.sinks import Sink
from zsmil_core.shared.choices import Heatmaps
from zsmil_core.shared.entries import Cohort, Entry, Failure
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import OnEvent, log_event
from zsmil_core.shared.prediction import Predictor, Result
from zsmil_core.slides.identity import Fingerprints


class Options(TypedDict, total=False):
    """What every step takes. Each is the command line's option of the same name, with the same default."""

    out: str | Path | None
    encoder: str | None
    mpp: float | None
    tile_size: int | None
    device: str
    workers: int | None
    on_event: OnEvent
    """Receives progress and notices. By default, notices go to the `zsmil` logger."""


@dataclass(frozen=True)
class Summary:
    """What a step did. A slide that fails is listed here, and raises nothing."""

    out: Path
    entries: tuple[Entry, ...]
    encoded: int
    reused: int
    failures: tuple[Failure, ...]
    head: Predictor | None = None
    results: tuple[Result, ...] = ()


@contextmanager
def start_job(cohort: Cohort, options: Options, head: Predictor | None = None) -> Iterator["Job"]:
    """Check the options, and hold the working folder."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"Unknown options: {', '.join(sorted(unknown))}")
    if (workers := options.get("workers")) is not None and workers < 1:
        raise RefusedError(f"--workers {workers} is too few. Give 1 or more.")
    if (device := options.get("device", "auto")) not in ("auto", "cpu"):
        from zsmil_core.encoders.devices import pick_device

        pick_device(device)
    out = OutFolder(Path(options.get("out") or cohort.default_out))
    with out.held():
        yield Job(cohort.entries, out, options, head)


class Job:
    def __init__(self, entries: Sequence[Entry], out: OutFolder, options: Options, head: Predictor | None) -> None:
        self._out, self._supplied = out, Supplied()
        self._device, self._workers = options.get("device", "auto"), options.get("workers")
        self._on_event = options.get("on_event", log_event)
        self._supply = choose_supply(
            entries,
            FeatureStore(out.features, Fingerprints(out.cache / "slides"), out.withdraw_results_of),
            encoder=options.get("encoder"),
            mpp=options.get("mpp"),
            tile_size=options.get("tile_size"),
            fixed_by_head=(head.info.embedding, head.info.tiling) if head else None,
        )

    def prototypes(self, task: Task) -> Prototypes | None:
        if not task.has_words:
            return None
        supply = self._supply
        return cached_prototypes(task.prompts, supply.embedding, lambda: supply.encoder, self._out.cache / "prompts")

    def supply_features(self, entries: Sequence[Entry]) -> None:
        self._supplied = self._supply.ensure(
            entries, device=self._device, workers=self._workers, on_event=self._on_event
        )

    def fit(self, lesson: Lesson, prototypes: Prototypes | None, seed: int) -> Predictor:
        from zsmil_core.mil.fitting import fit_head

        failed = {failure.slide_id for failure in self._supplied.failures}
        examples, failures = gather_examples(
            [e for e in lesson.labelled if e.id not in failed], self._supply, self._on_event
        )
        self._supplied.failures += failures
        lesson.check_taught({example.record.label for example in examples}, self._supplied.failures, self._on_event)
        space = self._supply.embedding, self._supply.tiling
        head = fit_head(
            lesson.task,
            prototypes,
            examples,
            space,
            saved=self._out.head,
            seed=seed,
            device=self._device,
            on_event=self._on_event,
        )
        self._out.save_head(head.to_bytes())
        return head

    def call(
        self, entries: Sequence[Entry], head: Predictor, heatmaps: Heatmaps, sinks: Sequence[Sink]
    ) -> list[Result]:
        earlier = self._supplied.failures
        outcomes = call_entries(
            entries,
            earlier,
            self._supply,
            head,
            self._out,
            heatmaps=heatmaps == "all",
            sinks=sinks,
            on_event=self._on_event,
        )
        self._supplied.failures = list(dict.fromkeys([*earlier, *(o for o in outcomes if isinstance(o, Failure))]))
        return [outcome for outcome in outcomes if isinstance(outcome, Result)]

    def summary(
        self, entries: Sequence[Entry], head: Predictor | None = None, results: Sequence[Result] = ()
    ) -> Summary:
        for notice in self._out.changes():
            self._on_event(notice)
        done = self._supplied
        return Summary(
            self._out.path, tuple(entries), done.encoded, done.reused, tuple(done.failures), head, tuple(results)
        )
