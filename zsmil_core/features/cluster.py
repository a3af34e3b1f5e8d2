"""Stations on a Ray cluster: an actor for each GPU. Ray places them, restarts those it loses, and repeats calls."""

import io
import logging
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from importlib.util import find_spec
from typing import Any

from zsmil_core.features.dealing import MOST_RESTARTS, Line, LostError
from zsmil_core.features.station import Lot, Report, Setup, Station
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.slides.stream import MOST_WORKERS


@contextmanager
def cluster_lines(address: str, setup: Setup, device: str, workers: int | None, most: int) -> Iterator[list[Line]]:
    """Yield lines to at `most` that many stations, on the cluster's GPUs unless there are none or `device` is cpu."""
    if not find_spec("ray"):
        raise RefusedError('--ray needs Ray. Install it with `pip install "zsmil[ray]"`, here and on every node.')
    os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"  # it crashes QuPath's Java; Ray reads this on import
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(address)
            stack.callback(ray.shutdown)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        count, cores, gpus = shares_of(nodes, use_gpus=device != "cpu")
        if device not in ("auto", "cpu") and not (device == "cuda" and gpus):
            raise RefusedError(
                f"--device {device} cannot be had on this cluster. With --ray, give auto, cpu, or cuda if it has GPUs."
            )
        actor: Any = ray.remote(Station)
        actor = actor.options(num_cpus=cores, num_gpus=gpus, max_restarts=MOST_RESTARTS, max_task_retries=-1)
        arguments = setup, "cuda" if gpus else "cpu", max(cores, 1), workers or min(max(cores, 1), MOST_WORKERS)
        yield [_Actor(actor.remote(*arguments)) for _ in range(min(count, most))]


def shares_of(nodes: Sequence[Mapping[str, float]], *, use_gpus: bool) -> tuple[int, int, int]:
    """Return how many stations fit, and the cores and GPUs of each. All are alike, so any can take another's place."""
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    if use_gpus and (total := sum(gpus for _, gpus in sizes)):
        return total, min(cores // gpus for cores, gpus in sizes if gpus), 1
    if not (each := min((cores for cores, _ in sizes if cores), default=0)):
        raise RefusedError("The Ray cluster offers no cores. Start its worker nodes first.")
    return sum(cores // each for cores, _ in sizes), each, 0


def _connect(address: str) -> None:
    import ray

    if not (found := re.fullmatch(r"auto|([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)):
        raise RefusedError("--ray must be the head node's HOST:PORT, or auto. Run zsmil on a node of the cluster.")
    try:
        if found[1]:  # Ray itself would keep trying for minutes
            socket.create_connection((found[1].strip("[]"), int(found[2])), timeout=10).close()
        with redirect_stderr(io.StringIO()):  # given a real file, Ray turns on faulthandler, which crashes Java too
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray's errors for a wrong version, token or node share no base class
        raise RefusedError(
            f"--ray {address} cannot be joined ({cause_of(error)}). Check it with `ray status`, and run zsmil on a "
            "node of the cluster."
        ) from error


class _Actor:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def report(self, lot: Lot) -> Report:
        import ray
        from ray import exceptions

        try:
            report: Report = ray.get(self._actor.report.remote(lot))
        except exceptions.RayTaskError as error:
            raise error.cause from None
        except exceptions.RayError as error:
            raise LostError(cause_of(error)) from error
        return report

    def close(self) -> None:
        import ray

        ray.kill(self._actor)
