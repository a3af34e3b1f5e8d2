"""Training and scoring one head on one draw: side by side on the cores, or batched on a GPU."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch

from zsmil_core.evaluation.cases import Case
from zsmil_core.evaluation.splits import Draw
from zsmil_core.mil.design import Design
from zsmil_core.mil.metrics import Reals
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.mil.training import Training, recipe_of, train_zs_mil
from zsmil_core.shared.entries import Floats, Ints
from zsmil_core.shared.events import Notice, OnEvent, Progress, counted
from zsmil_core.shared.files import digest, write_whole
from zsmil_core.shared.workers import usable_cores, worker_pool

_REVISION = 2
"""Raise it when training changes, so that stored trials are not taken for the new ones."""
_BATCH = 16
_WORKER_BYTES = 2 << 30


@dataclass(frozen=True)
class Trial:
    training: Training
    scored: Sequence[Callable[[], Floats]]
    file: Path


def run_trials(
    asked: Sequence[tuple[Design, Draw, Ints]],
    cases: Sequence[Case],
    prototypes: Prototypes | None,
    cache: Path,
    device: torch.device,
    workers: int | None,
    on_event: OnEvent,
) -> list[Reals]:
    """Return the probabilities [slides, classes] of each head, trained on its draw, for the slides given with it."""
    trials = [_trial(*one, cases, prototypes, cache) for one in asked]
    todo = [trial for trial in trials if not _is_stored(trial)]
    if len(todo) < len(trials):
        on_event(Notice(f"{counted(len(trials) - len(todo), 'head')} of {len(trials):,} were scored before."))
    on_event(Progress("Evaluating", done := len(trials) - len(todo), len(trials), "heads"))
    for count in _run_all(todo, prototypes, device, workers):
        on_event(Progress("Evaluating", done := done + count, len(trials), "heads"))
    return [np.load(trial.file) for trial in trials]


def _trial(
    design: Design, draw: Draw, rows: Ints, cases: Sequence[Case], prototypes: Prototypes | None, cache: Path
) -> Trial:
    recipe = recipe_of(design, has_text=prototypes is not None, seed=draw.seed)
    taught, scored = [cases[row] for row in draw.training], [cases[row] for row in rows]
    training = Training(recipe, [case.reader(design.aggregator) for case in taught], [case.target for case in taught])
    inputs = prototypes and prototypes.id, [(case.id, case.target) for case in taught], [case.id for case in scored]
    file = cache / f"{digest((_REVISION, design, recipe, inputs))}.npy"
    return Trial(training, [case.reader(design.aggregator) for case in scored], file)


def _is_stored(trial: Trial) -> bool:
    try:
        np.load(trial.file)
    except (OSError, ValueError, EOFError):
        return False
    return True


def _run_all(
    todo: list[Trial], prototypes: Prototypes | None, device: torch.device, workers: int | None
) -> Iterator[int]:
    """Yield how many more trials are done."""
    if device.type != "cpu":
        yield from (run_batch(batch, prototypes, device) for batch in _batches(todo))
        return
    cores = usable_cores()
    workers = min(len(todo), workers or min(cores, psutil.virtual_memory().available // _WORKER_BYTES))
    if workers < 2:
        yield from (run_batch([trial], prototypes, device) for trial in todo)
        return
    # The slowest go first, so that the cores finish together.
    cost = {"transmil": 20, "abmil": 2}
    todo = sorted(todo, key=lambda t: -len(t.training.bags) * cost.get(t.training.recipe.aggregator, 1))
    with worker_pool(workers, threads=max(1, cores // workers)) as pool:
        for future in as_completed([pool.submit(run_batch, [trial], prototypes, device) for trial in todo]):
            yield future.result()


def _batches(todo: Sequence[Trial]) -> Iterator[Sequence[Trial]]:
    alike = defaultdict[tuple[str, int], list[Trial]](list)
    for trial in todo:
        alike[trial.training.recipe.aggregator, len(trial.training.bags)].append(trial)
    for (aggregator, _), trials in alike.items():
        size = 1 if aggregator == "transmil" else _BATCH  # its square of tiles cannot be padded
        yield from (trials[start : start + size] for start in range(0, len(trials), size))


def run_batch(trials: Sequence[Trial], prototypes: Prototypes | None, device: torch.device) -> int:
    heads = train_zs_mil(prototypes, [trial.training for trial in trials], device, lambda _: None)
    for trial, head in zip(trials, heads, strict=True):
        with torch.inference_mode():
            head.to(device)
            # As lists: small tensors that are kept between bags pin the freed memory, which then grows without end.
            logits = [head.pooled_logits(torch.from_numpy(read()).to(device)).tolist() for read in trial.scored]
        content = io.BytesIO()
        np.save(content, torch.tensor(logits, dtype=torch.float64).softmax(1).numpy())
        write_whole(trial.file, content.getvalue())
    return len(trials)
