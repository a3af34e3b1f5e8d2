"""`zsmil evaluate --paper` beside a plain loop that trains one draw at a time, on the same draws and cores.

python -m benchmarks.paper [FOLDER] [--draws N] [--shots K,K]

FOLDER holds pt_files/, labels.csv and strong.npz. Without it, 40 random bags of 1,000 tiles by 512 are made.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from benchmarks.inputs import ZSMIL, random_bags
from benchmarks.plain_mil import ZsMil, train
from benchmarks.timing import seconds, timed
from zsmil_core.evaluation.protocol import TABLE_1, TABLE_2


def plain_loop(folder, splits):
    """All bags are held in memory, and the time leaves out starting Python."""
    ready = np.load(folder / "strong.npz")
    text, classes = torch.from_numpy(ready["prototypes"]), list(ready["classes"])
    bags = {path.stem: torch.load(path) for path in (folder / "pt_files").iterdir()}
    draws = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(splits.read_text().splitlines()):
        draws[row["shots"], row["draw"]][row["role"]].append((bags[row["slide_id"]], classes.index(row["label"])))
    for draw in draws.values():
        taught, targets = zip(*draw["train"], strict=True)
        for design in {*TABLE_1[1:], *TABLE_2[1:]}:
            orders = [torch.randperm(len(taught)) for _ in range(20)]
            model = train(ZsMil(text, design.aggregator, design.init), taught, targets, orders)
            scored = draw["validation"] * (design in TABLE_1) + draw["test"] * (design in TABLE_2)
            with torch.inference_mode():
                for bag, _ in scored:
                    model(bag)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--draws", default="5")
    parser.add_argument("--shots", default="4,16")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out, folder = Path(scratch, "out"), given.folder or random_bags(Path(scratch, "bags"), 40, 1000, suffix=".pt")
        inputs = "--labels", folder / "labels.csv", "--prototypes", folder / "strong.npz", "--out", out
        protocol = "--paper", "--draws", given.draws, "--shots", given.shots, "--device", "cpu"
        ours = seconds(*ZSMIL, "evaluate", folder, *inputs, *protocol)
        plain = timed(lambda: plain_loop(folder, out / "evaluation" / "splits.csv"))
    print(f"plain loop {plain:.0f} s, zsmil {ours:.0f} s: {ours / plain:.2f} of the time")


if __name__ == "__main__":
    main()
