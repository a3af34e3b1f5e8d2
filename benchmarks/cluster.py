"""What Ray costs: a cluster on loopback beside a local run on the same cores. Start-up is timed apart."""

import argparse
import os
import secrets
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import zsmil_core as zsmil
from benchmarks import inputs
from zsmil_core.shared.workers import usable_cores


@contextmanager
def loopback_cluster(*cores):
    """Yield a real cluster that talks to nothing outside: a head that does no work, and a node for each of `cores`.

    Ray reads these settings when it is first imported.
    """
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        # Without this file, Ray's head asks the clouds' metadata services where it is, even with statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps to 127.0.0.1, on Linux too
            "RAY_worker_niceness": "0",  # as the local run has
            "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # Java, which later tests start, needs its own
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": folder,
            "PYTHONPATH": str(Path(zsmil.__file__).parents[1]),
        }
        with patch.dict(os.environ, settings):
            from ray.cluster_utils import Cluster

            cluster = Cluster()
            try:
                with patch.dict(os.environ, HOME=folder):
                    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
                    cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=quick)
                os.environ["RAY_AUTH_MODE"] = "token"
                for count in cores:
                    cluster.add_node(num_cpus=count)
                yield cluster
            finally:
                cluster.shutdown()


def timed(slides, out, **options):
    """Return the seconds until the first tiles are encoded, and the tiles a second from then on."""
    first = []

    def note(event):
        if not first and isinstance(event, zsmil.Progress) and event.stage == "Encoding" and event.done:
            first.extend((time.perf_counter(), event.done))

    start = time.perf_counter()
    summary = zsmil.encode(zsmil.read_cohort(slides), out=out, device="cpu", on_event=note, **options)
    end = time.perf_counter()
    assert not summary.failures, summary.failures
    tiles = sum(len(zsmil.read_bag(path).coords) for path in (out / "features").glob("*.h5"))
    return first[0] - start, (tiles - first[1]) / (end - first[0])


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=4)
    parser.add_argument("--tiles", type=int, default=400, help="of each slide")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=1, help="that share the cores")
    parser.add_argument("--architecture", default="ViT-B-16")
    args = parser.parse_args()
    encoder, slides = inputs.write_model(scratch / "model", args.architecture), scratch / "slides"
    slides.mkdir()
    for number in range(args.slides):
        inputs.write_slide(slides / f"{number}.svs", args.tiles, 0.5)
    print(f"{args.architecture}, {args.slides} slides of {args.tiles} tiles, {usable_cores()} cores")
    print("local start-up  tiles/s   Ray start-up  tiles/s   Ray's cost")
    costs = []
    for number in range(args.rounds):
        local = timed(slides, scratch / f"local-{number}", encoder=encoder)
        with loopback_cluster(*[usable_cores() // args.nodes] * args.nodes) as cluster:
            ray = timed(slides, scratch / f"ray-{number}", encoder=encoder, ray=cluster.address)
        costs.append(local[1] / ray[1] - 1)
        print(f"{local[0]:12.1f} s {local[1]:8.1f} {ray[0]:12.1f} s {ray[1]:8.1f} {costs[-1]:12.1%}")
    print(f"Median cost: {statistics.median(costs):.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
