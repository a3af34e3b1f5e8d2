"""Peak memory with the workers: `encode` on 10,000 and 100,000 tiles, and `evaluate` on 200 and 2,000 slides."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import inputs
from zsmil_core import read_bag


def peak_mb(command):
    """Sum each process's share of memory (PSS, where the system has it), so that shared pages count once."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            uses = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(use, "pss", use.rss) for use in uses))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return peak / 1e6


def evaluating(scratch):
    print(" slides  peak MB")
    for slides in (200, 2000):
        bags = inputs.random_bags(scratch / str(slides), slides, 10_000, distinct=20)
        given = "--labels", bags / "labels.csv", "--prototypes", bags / "strong.npz", "--shots", "1", "--draws", "2"
        print(f"{slides:7,} {peak_mb([*inputs.ZSMIL, 'evaluate', bags, *given]):8,.0f}")


def encoding(scratch):
    encoder = inputs.write_small_model(scratch / "model")
    print("  tiles  peak MB  features MB  the rest MB")
    for tiles in (10_000, 100_000):
        slide = inputs.write_slide(scratch / f"{tiles}.svs", tiles, 0.5)
        peak = peak_mb([*inputs.ZSMIL, "encode", slide, "--encoder", encoder, "--out", scratch])
        features = read_bag(scratch / "features" / f"{tiles}.h5").features
        print(f"{len(features):7,} {peak:8,.0f} {features.nbytes / 1e6:12,.0f} {peak - features.nbytes / 1e6:12,.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        encoding(Path(folder))
        evaluating(Path(folder))
