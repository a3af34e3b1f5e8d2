"""One command's work in one folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from zsmil_core.cohort.shards import Shard
from zsmil_core.features.choosing import FeatureOptions, Needs, choose_supply
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import FeatureSupply, Supplied
from zsmil_core.mil.examples import gather_examples
from zsmil_core.mil.lesson import Lesson
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.mil.starting import choose_start
from zsmil_core.results.calling import call_entries
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.results.scoring import Score
from zsmil_core.results.sinks import Sink
from zsmil_core.results.suggestions import Suggestion, how_chosen
from zsmil_core.shared.ahead import Made, ahead
from zsmil_core.shared.choices import Heatmaps, check_range
from zsmil_core.shared.entries import Bag, Cohort, Entry, Failure
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, log_event, some_of
from zsmil_core.shared.files import local_path
from zsmil_core.shared.prediction import Predictor, Result
from zsmil_core.shared.provenance import Space
from zsmil_core.slides.identity import Fingerprints

if TYPE_CHECKING:
    from zsmil_core.evaluation.comparing import Evaluation
    from zsmil_core.mil.head import Head
    from zsmil_core.results.hits import Found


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
    suggestions: tuple[Suggestion, ...] = ()
    found: "Found | None" = None


@contextmanager
def start_job(
    cohort: Cohort,
    options: Options,
    *,
    head: Predictor | None = None,
    lesson: Lesson | None = None,
    shard: Shard | None = None,
    text: bool = False,
) -> Iterator["Job"]:
    """Check the options, and hold the working folder. `text` says that a phrase will be matched to the features."""
    check_range("--workers", options.get("workers"), 1, 1024)
    if (device := options.get("device", "auto")) not in ("auto", "cpu") and not head and not options.get("ray"):
        from zsmil_core.encoders.devices import pick_device

        pick_device(device)
    out = OutFolder(local_path("--out", options.get("out") or cohort.default_out))
    with out.held((shard.number, shard.count) if shard else None):
        supply = choose_supply(
            cohort.entries,
            FeatureStore(out.features, Fingerprints(out.cache / "slides"), out.withdraw_results_of),
            options,
            _needs(head, lesson, text=text),
        )
        if head and not head.info.embedding:
            theirs = f"these are from {supply.space.embedding}" if supply.space.embedding else "nor do these"
            warning = (
                f"The head's features did not say which encoder made them; {theirs}. If it differs, calls are noise."
            )
            options.get("on_event", log_event)(Notice(warning, warning=bool(supply.space.embedding)))
        job = Job(out, supply, options)
        try:
            yield job
        finally:  # an interrupted command, too, says what it moved
            for notice in out.changes():
                job.on_event(notice)


def _needs(head: Predictor | None, lesson: Lesson | None, *, text: bool) -> Needs:
    if head:
        embedding = head.info.embedding
        return Needs(
            Space(embedding, head.info.tiling, head.dim), None, bool(embedding and embedding.projected), head.projection
        )
    if lesson and lesson.ready:
        return Needs(None, lesson.ready.embedding, True, lesson.ready.projection)
    return Needs(text_space=text or bool(lesson and lesson.task.has_words))


class Job:
    def __init__(self, out: OutFolder, supply: FeatureSupply, options: Options) -> None:
        self.out, self.supply, self._supplied = out, supply, Supplied()
        self.device, self.workers = options.get("device", "auto"), options.get("workers")
        self.on_event = options.get("on_event", log_event)

    def prototypes(self, lesson: Lesson) -> Prototypes | None:
        return choose_start(lesson, self.supply, self.out.cache / "prompts", self.on_event)

    def supply_features(self, entries: Sequence[Entry]) -> None:
        self._supplied = self.supply.ensure(entries, device=self.device, workers=self.workers, on_event=self.on_event)

    def fit(self, lesson: Lesson, prototypes: Prototypes | None) -> "Head":
        from zsmil_core.mil.fitting import fit_head

        examples, failures = gather_examples(self.usable(lesson.labelled), self.supply, self.on_event)
        self.failures.extend(failures)
        chosen = how_chosen(self.out.suggested)
        examples = [
            replace(one, record=replace(one.record, chosen=chosen.get(one.record.slide_id))) for one in examples
        ]
        taught = {example.record.label for example in examples}
        lesson.check_taught(taught, self.failures, self.on_event, has_text=prototypes is not None)
        return fit_head(
            lesson,
            prototypes,
            examples,
            self.usable(lesson.entries),
            self.supply,
            saved=self.out.head,
            cache=self.out.cache / "cohort",
            device=self.device,
            on_event=self.on_event,
        )

    def each_bag(
        self, entries: Sequence[Entry], use: Callable[[Entry, Bag], Made], stage: str
    ) -> Iterator[tuple[Entry, Made]]:
        """Yield what `use` makes of each bag, in threads that run ahead. A `SlideError` fails that entry alone."""
        usable = self.usable(entries)
        for number, (entry, making) in enumerate(ahead(lambda e: use(e, self.supply.bag(e)), usable), 1):
            try:
                yield entry, making.result()
            except SlideError as error:
                self.failures.append(Failure(entry.id, str(error)))
            self.on_event(Progress(stage, number, len(usable), "slides"))

    def call(
        self,
        entries: Sequence[Entry],
        wanted: Sequence[Entry],
        head: Predictor,
        heatmaps: Heatmaps,
        sinks: Sequence[Sink],
    ) -> Summary:
        """Call the `wanted` entries. Others that the folder has a row for keep one, from their stored features."""
        asked = {entry.id for entry in wanted}
        last_errors = self.out.last_errors() if len(asked) < len(entries) else {}
        kept = {entry.id: entry for entry in entries if entry.id in last_errors and entry.id not in asked}
        stale = "has no features that still hold. Run without --only."
        unusable = [
            Failure(name, last_errors[name] or entry.fault or f"{entry.title} {stale}")
            for name, entry in kept.items()
            if entry.fault or not self.supply.has(entry)
        ]
        outcomes, score = call_entries(
            [entry for entry in entries if entry.id in asked or entry.id in kept],
            [*unusable, *self.failures],
            self.supply,
            head,
            self.out,
            kept=kept,
            heatmaps=heatmaps,
            sinks=sinks,
            on_event=self.on_event,
        )
        called_before = {name for name in kept if not last_errors[name]}
        if lost := [one.slide_id for one in outcomes if isinstance(one, Failure) and one.slide_id in called_before]:
            text = f"{some_of(lost)} cannot be called from stored features now. Earlier calls are in history/"
            self.on_event(Notice(f"{text}. Run without --only to call every slide.", warning=True))
        outcomes = [outcome for outcome in outcomes if outcome.slide_id in asked]
        self.failures.extend([one for one in outcomes if isinstance(one, Failure) and one not in self.failures])
        results = tuple(outcome for outcome in outcomes if isinstance(outcome, Result))
        return replace(self.summary(entries, head), results=results, score=score)

    @property
    def failures(self) -> list[Failure]:
        return self._supplied.failures

    def summary(self, entries: Sequence[Entry], head: Predictor | None = None) -> Summary:
        done = self._supplied
        return Summary(self.out.path, tuple(entries), done.encoded, done.reused, tuple(done.failures), head)

    def usable(self, entries: Sequence[Entry]) -> list[Entry]:
        failed = {failure.slide_id for failure in self.failures}
        return [entry for entry in entries if entry.id not in failed]
