"""Peak memory of `zsmil encode`, workers included, on a slide of 10,000 tiles and on one of 100,000."""

import subprocess
import sys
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


def main(scratch):
    encoder = inputs.write_small_model(scratch / "model")
    print("  tiles  peak MB  features MB  the rest MB")
    for tiles in (10_000, 100_000):
        slide = inputs.write_slide(scratch / f"{tiles}.svs", tiles, 0.5)
        peak = peak_mb(
            [Path(sys.executable).with_name("zsmil"), "encode", slide, "--encoder", encoder, "--out", scratch]
        )
        features = read_bag(scratch / "features" / f"{tiles}.h5").features
        print(f"{len(features):7,} {peak:8,.0f} {features.nbytes / 1e6:12,.0f} {peak - features.nbytes / 1e6:12,.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
