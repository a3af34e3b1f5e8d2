"""`zsmil predict --head head.onnx --heatmaps none` beside a plain PyTorch loop, each as a whole process.

python -m benchmarks.deployed [SLIDES]     500 by default: links to 50 bags of 10,000 tiles by 512
"""

import sys
import tempfile
from pathlib import Path

import zsmil_core as zsmil
from benchmarks.inputs import ZSMIL, random_bags
from benchmarks.memory import peak_mb
from benchmarks.timing import seconds
from onnx_export.exporting import export_head

PLAIN_LOOP = """
import sys, pathlib, h5py, torch, zsmil_core
module = zsmil_core.load_head(sys.argv[2]).module
with torch.inference_mode():
    for path in sorted(pathlib.Path(sys.argv[1]).rglob("*.h5")):
        with h5py.File(path) as file:
            print(path.stem, module(torch.from_numpy(file["features"][()]))[0].tolist())
"""


def main(scratch, slides):
    few = random_bags(scratch / "few", 4, 100)
    bags, head = random_bags(scratch / "bags", slides, 10_000, distinct=50) / "h5_files", scratch / "head.onnx"
    for method in ("anchored", "zs-mil"):
        cohort = zsmil.read_cohort(few, labels=few / "labels.csv")
        trained = zsmil.train(cohort, prototypes=few / "strong.npz", method=method)
        export_head(trained.head, head)
        predict = *ZSMIL, "predict", "--head", head, "--heatmaps", "none", "--device", "cpu", "--out", scratch / "out"
        plain = seconds(sys.executable, "-c", PLAIN_LOOP, bags, trained.out / "head.safetensors")
        ours, one = seconds(*predict, bags), seconds(*predict, bags / "0.h5")
        print(
            f"{method}: plain loop {slides / plain:.1f} slides/s, zsmil {slides / ours:.1f} ({plain / ours:.1f}×); "
            f"one slide {one:.2f} s; peak {peak_mb([*predict, bags]):.0f} MB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 500)
