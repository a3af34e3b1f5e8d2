"""One command's work in one folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from zsmil_core.cohort.shards import Shard
from zsmil_core.evaluation.protocol import Protocol
from zsmil_core.features.choosing import FeatureOptions, choose_supply
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import FeatureSupply, Supplied
from zsmil_core.mil.examples import gather_examples, slide_reader
from zsmil_core.mil.lesson import Lesson
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.mil.starting import choose_start
from zsmil_core.mil.task import Task
from zsmil_core.results.calling import call_entries
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.results.scoring import Score, score_results
from zsmil_core.results.sinks import Sink
from zsmil_core.shared.choices import Heatmaps, check_range
from zsmil_core.shared.entries import Cohort, Entry, Failure, Floats
from zsmil_core.shared.events import Notice, OnEvent, log_event
from zsmil_core.shared.prediction import Predictor, Result
from zsmil_core.shared.provenance import Space
from zsmil_core.slides.identity import Fingerprints

if TYPE_CHECKING:
    from zsmil_core.evaluation.comparing import Evaluation


class Options(FeatureOptions, total=False):
    """What every step takes. Each is the command line's option of the same name, with the same default."""

    out: str | Path | None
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
    score: Score | None = None
    evaluation: "Evaluation | None" = None


@contextmanager
def start_job(
    cohort: Cohort,
    options: Options,
    *,
    head: Predictor | None = None,
    lesson: Lesson | None = None,
    shard: Shard | None = None,
) -> Iterator["Job"]:
    """Check the options, and hold the working folder."""
    check_range("--workers", options.get("workers"), 1, 1024)
    if (device := options.get("device", "auto")) not in ("auto", "cpu") and not head:  # a head has checked its own
        from zsmil_core.encoders.devices import pick_device

        pick_device(device)
    out = OutFolder(Path(options.get("out") or cohort.default_out))
    with out.held((shard.number, shard.count) if shard else None):
        supply = choose_supply(
            cohort.entries,
            FeatureStore(out.features, Fingerprints(out.cache / "slides"), out.withdraw_results_of),
            options,
            head=Space(head.info.embedding, head.info.tiling, head.dim) if head else None,
            suggested=lesson.ready.embedding if lesson and lesson.ready else None,
        )
        yield Job(out, supply, options)


class Job:
    def __init__(self, out: OutFolder, supply: FeatureSupply, options: Options) -> None:
        self._out, self._supply, self._supplied = out, supply, Supplied()
        self._device, self._workers = options.get("device", "auto"), options.get("workers")
        self._on_event = options.get("on_event", log_event)

    def prototypes(self, lesson: Lesson) -> Prototypes | None:
        return choose_start(lesson, self._supply, self._out.cache / "prompts", self._on_event)

    def supply_features(self, entries: Sequence[Entry]) -> None:
        self._asked = entries
        self._supplied = self._supply.ensure(
            entries, device=self._device, workers=self._workers, on_event=self._on_event
        )

    def fit(self, lesson: Lesson, prototypes: Prototypes | None) -> Predictor:
        from zsmil_core.mil.fitting import fit_head

        examples, failures = gather_examples(self._usable(lesson.labelled), self._supply, self._on_event)
        self._supplied.failures += failures
        taught = {example.record.label for example in examples}
        lesson.check_taught(taught, self._supplied.failures, self._on_event, has_text=prototypes is not None)
        head = fit_head(
            lesson,
            prototypes,
            examples,
            self._cohort(lesson) if examples and lesson.design.method in (None, "anchored") else [],
            self._supply.space,
            saved=self._out.head,
            device=self._device,
            on_event=self._on_event,
        )
        self._out.save_head(head.to_bytes())
        return head

    def call(
        self,
        entries: Sequence[Entry],
        wanted: Sequence[Entry],
        head: Predictor,
        heatmaps: Heatmaps,
        sinks: Sequence[Sink],
    ) -> Summary:
        earlier = self._supplied.failures
        outcomes = call_entries(
            wanted,
            earlier,
            self._supply,
            head,
            self._out,
            heatmaps=heatmaps,
            sinks=sinks,
            on_event=self._on_event,
        )
        self._supplied.failures = list(dict.fromkeys([*earlier, *(o for o in outcomes if isinstance(o, Failure))]))
        results = tuple(outcome for outcome in outcomes if isinstance(outcome, Result))
        score = score_results(entries, results, head.info)
        self._out.save_scores(score.to_csv() if score.measures else None)
        return replace(self.summary(entries, head), results=results, score=score)

    def evaluate(
        self, entries: Sequence[Entry], task: Task, prototypes: Prototypes | None, protocol: Protocol
    ) -> Summary:
        from zsmil_core.evaluation.cases import survey
        from zsmil_core.evaluation.comparing import compare
        from zsmil_core.mil.anchored.pooling import Pooler

        tops = {None, *(design.top_k for design, _ in protocol.arms(has_text=prototypes is not None))}
        classes = list(task.classes)
        pool = Pooler(prototypes, classes.index(task.negative) if task.negative else None)
        cases, failures = survey(self._usable(entries), classes, self._supply, prototypes, pool, tops, self._on_event)
        self._supplied.failures += failures
        evaluation, files = compare(
            cases,
            classes,
            prototypes,
            pool,
            protocol,
            self._out.cache / "draws",
            device=self._device,
            workers=self._workers,
            on_event=self._on_event,
        )
        self._out.save_evaluation(files)
        return replace(self.summary(entries), evaluation=evaluation)

    def summary(self, entries: Sequence[Entry], head: Predictor | None = None) -> Summary:
        for notice in self._out.changes():
            self._on_event(notice)
        done = self._supplied
        return Summary(self._out.path, tuple(entries), done.encoded, done.reused, tuple(done.failures), head)

    def _cohort(self, lesson: Lesson) -> list[Callable[[], Floats]]:
        """Return slides that show where the cohort lies: those whose features are at hand, labelled or not."""
        from zsmil_core.mil.anchored.pooling import MOST_SLIDES, spread_over

        asked, usable = {entry.id for entry in self._asked}, self._usable(lesson.entries)
        stored = [entry for entry in usable if entry.id in asked or self._supply.has(entry)]
        if len(stored) < min(MOST_SLIDES, len(usable)):
            text = (
                f"Only {len(stored):,} of {len(usable):,} slides are encoded. The head learns from unlabelled ones too"
            )
            self._on_event(Notice(f"{text}, so it is a little better after `zsmil encode`."))
        return [slide_reader(entry, self._supply) for entry in spread_over(stored)]

    def _usable(self, entries: Sequence[Entry]) -> list[Entry]:
        failed = {failure.slide_id for failure in self._supplied.failures}
        return [entry for entry in entries if entry.id not in failed]
