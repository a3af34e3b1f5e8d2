"""The steps in order: `encode`, `train`, `predict`, and `run`, which is all three."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, Unpack, get_args

from zsmil_core.features.choosing import choose_supply
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import Supplied
from zsmil_core.mil.labelling import with_class_labels
from zsmil_core.mil.prototypes import Prototypes, cached_prototypes
from zsmil_core.mil.task import Task, load_task
from zsmil_core.results.calling import call_entries
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.shared.choices import Heatmaps, Method
from zsmil_core.shared.entries import Cohort, Entry, Failure
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import Notice, OnEvent, log_event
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


def encode(cohort: Cohort, **options: Unpack[Options]) -> Summary:
    """Store the features of every slide that does not have them yet."""
    with _job(cohort, cohort.entries, options) as job:
        job.supply_features(cohort.entries)
        return job.summary()


def train(
    cohort: Cohort, *, task: Task | str | Path, method: Method | None = None, seed: int = 0, **options: Unpack[Options]
) -> Summary:
    """Save a head, encoding only the labelled slides. With no labels it is zero-shot."""
    task, entries, labelled = _prepare(cohort, task, method, seed)
    with _job(cohort, entries, options) as job:
        prototypes = job.prototypes(task)
        job.supply_features(labelled)
        return job.summary(job.fit(task, prototypes, labelled, seed))


def predict(
    cohort: Cohort, *, head: Predictor | str | Path, heatmaps: Heatmaps = "all", **options: Unpack[Options]
) -> Summary:
    """Write predictions and heatmaps from a head, or its file. The encoder and tiling are the head's."""
    _check_choice("--heatmaps", heatmaps, get_args(Heatmaps))
    if isinstance(head, str | Path):
        from zsmil_core.mil.head import load_head

        head = load_head(head, device=options.get("device", "auto"))
    entries = with_class_labels(cohort.entries, head.info.classes)
    with _job(cohort, entries, options, head) as job:
        job.supply_features(entries)
        return job.summary(head, job.call(head, heatmaps))


def run(
    cohort: Cohort,
    *,
    task: Task | str | Path,
    method: Method | None = None,
    seed: int = 0,
    heatmaps: Heatmaps = "all",
    **options: Unpack[Options],
) -> Summary:
    """Encode every slide, train on what is labelled (zero-shot if nothing is), and predict every slide."""
    _check_choice("--heatmaps", heatmaps, get_args(Heatmaps))
    task, entries, labelled = _prepare(cohort, task, method, seed)
    with _job(cohort, entries, options) as job:
        prototypes = job.prototypes(task)
        job.supply_features(entries)
        head = job.fit(task, prototypes, labelled, seed)
        return job.summary(head, job.call(head, heatmaps))


class _Job:
    """One command's work in one folder."""

    def __init__(self, entries: Sequence[Entry], out: OutFolder, options: Options, head: Predictor | None) -> None:
        self._entries, self._out, self._supplied = entries, out, Supplied()
        self._device, self._workers = options.get("device", "auto"), options.get("workers")
        self._on_event = options.get("on_event", log_event)
        self._supply = choose_supply(
            entries,
            FeatureStore(out.features, Fingerprints(out.cache / "slides")),
            encoder=options.get("encoder"),
            mpp=options.get("mpp"),
            tile_size=options.get("tile_size"),
            fixed_by_head=(head.info.embedding, head.info.tiling) if head else None,
        )

    def prototypes(self, task: Task) -> Prototypes:
        counts = Counter(entry.label for entry in self._entries)
        listed = ", ".join(f"{name} ({counts[name]:,} labelled)" for name in task.classes)
        self._on_event(Notice(f"Task {task.name}: {listed}."))
        supply = self._supply
        return cached_prototypes(task.prompts, supply.embedding, lambda: supply.encoder, self._out.cache / "prompts")

    def supply_features(self, entries: Sequence[Entry]) -> None:
        self._supplied = self._supply.ensure(
            entries, device=self._device, workers=self._workers, on_event=self._on_event
        )

    def fit(self, task: Task, prototypes: Prototypes, labelled: Sequence[Entry], seed: int) -> Predictor:
        from zsmil_core.mil.fitting import fit_head

        failed = {failure.slide_id for failure in self._supplied.failures}
        usable = [entry for entry in labelled if entry.id not in failed and self._is_readable(entry)]
        head = fit_head(
            task,
            prototypes,
            usable,
            self._supply,
            saved=self._out.head,
            seed=seed,
            device=self._device,
            on_event=self._on_event,
        )
        self._out.save_head(head.to_bytes())
        return head

    def call(self, head: Predictor, heatmaps: Heatmaps) -> list[Result]:
        outcomes = call_entries(
            self._entries,
            self._supplied.failures,
            self._supply,
            head,
            self._out,
            heatmaps=heatmaps == "all",
            on_event=self._on_event,
        )
        self._supplied.failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        return [outcome for outcome in outcomes if isinstance(outcome, Result)]

    def summary(self, head: Predictor | None = None, results: Sequence[Result] = ()) -> Summary:
        done = self._supplied
        return Summary(
            self._out.path, tuple(self._entries), done.encoded, done.reused, tuple(done.failures), head, tuple(results)
        )

    def _is_readable(self, entry: Entry) -> bool:
        try:
            self._supply.bag(entry)
        except SlideError as error:
            self._supplied.failures.append(Failure(entry.id, str(error)))
            return False
        return True


@contextmanager
def _job(cohort: Cohort, entries: Sequence[Entry], options: Options, head: Predictor | None = None) -> Iterator[_Job]:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"Unknown options: {', '.join(sorted(unknown))}")
    if (workers := options.get("workers")) is not None and workers < 1:
        raise RefusedError(f"--workers {workers} is too few. Give 1 or more.")
    if (device := options.get("device", "auto")) not in ("auto", "cpu"):
        from zsmil_core.encoders.devices import pick_device

        pick_device(device)
    for notice in cohort.notices:
        options.get("on_event", log_event)(notice)
    out = OutFolder(Path(options.get("out") or cohort.default_out))
    with out.held():
        yield _Job(entries, out, options, head)


def _prepare(
    cohort: Cohort, task: Task | str | Path, method: Method | None, seed: int
) -> tuple[Task, list[Entry], list[Entry]]:
    """Return the task, the entries with their labels as classes, and the entries to train on."""
    _check_choice("--method", method, (None, *get_args(Method)))
    if not 0 <= seed < 2**32:
        raise RefusedError(f"--seed {seed} is out of range. Give 0 to {2**32 - 1}.")
    task = task if isinstance(task, Task) else load_task(task)
    entries = with_class_labels(cohort.entries, list(task.classes))
    labelled = [] if method == "zero-shot" else [entry for entry in entries if entry.label]
    if method == "zs-mil" and len({entry.label for entry in labelled}) < 2:
        raise RefusedError("--method zs-mil needs labelled slides of two classes or more. Give them with --labels.")
    return task, entries, labelled


def _check_choice(option: str, value: str | None, choices: Sequence[str | None]) -> None:
    if value not in choices:
        raise RefusedError(f"{option} {value} is not known. Give one of {', '.join(filter(None, choices))}.")
