"""From a slide to stored features, beside TRIDENT, LazySlide and slide2vec, each at its defaults and at its best.

All get the same slides, weights and cores, and each counts its own tiles. They take turns on each slide; zsmil and
the leading peers take more turns, so that a drift in the machine's speed favours none. Times include finding tissue and
writing, and leave out imports, loading the model and compiling. Install each peer in an environment of its own, with
cuCIM if it is to run on a GPU.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from benchmarks.peers_inputs import KINDS, MODELS, write_model, write_slide
from benchmarks.peers_job import ANSWER
from zsmil_core.encoders.devices import pick_device

SETTINGS = {
    "TRIDENT": ("defaults", "best"),
    "LazySlide": ("defaults", "best", "compiled"),
    "slide2vec": ("defaults", "best"),
}
OURS = "zsmil", "defaults"
CPU_TILES = {"ViT-B/16": 144, "ViT-L/16": 49}


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in SETTINGS:
        parser.add_argument(f"--{peer.lower()}", dest=peer, metavar="PYTHON", help=f"the Python that has {peer}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tiles", type=int, help=f"about how many a slide has: 20,000, or on a CPU {CPU_TILES}")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--batch", type=int, default=8, help="the peers' best batch on a CPU")
    parser.add_argument("--repeats", type=int, default=3, help="turns for zsmil and the leading peers")
    args = parser.parse_args()
    pythons = {peer: python for peer in SETTINGS if (python := getattr(args, peer))}
    if not pythons:
        parser.error("give the Python of at least one peer")
    device = str(pick_device(args.device))
    columns = [*((peer, setting) for peer in pythons for setting in SETTINGS[peer]), OURS]
    pythons["zsmil"] = sys.executable
    print(f"Tiles/s on {device}, with each tool's number of tiles in brackets.\n")
    show("Model, slide", *map(", ".join, columns), "To the fastest defaults", "To the fastest of all")
    show(*["---"] * (len(columns) + 3))
    for name in args.models:
        (folder := scratch / name.replace("/", "")).mkdir()
        tiles = args.tiles or (CPU_TILES[name] if device == "cpu" else 20_000)
        job = {"device": device, "batch": args.batch, "model": write_model(folder / "model", MODELS[name])}
        job["first"] = write_slide(folder / "first", 4, *KINDS[args.kinds[0]])
        with ExitStack() as stack:
            tools = {tool: stack.enter_context(start(tool, python, folder)) for tool, python in pythons.items()}
            for kind in args.kinds:
                slide = write_slide(folder / kind, tiles, *KINDS[kind])
                show(f"{name}, {kind}", *cells(take_turns(tools, columns, job, slide, args.repeats)))


def start(tool, python, folder):
    command = [Path(python).absolute(), "-m", f"benchmarks.peers_{tool.lower()}"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, errors="replace", **pipes)


def take_turns(tools, columns, job, slide, repeats):
    """Return each column's tiles and its median rate."""
    tiles, rates = {}, {column: [] for column in columns}
    for _ in range(repeats):
        for tool, setting in columns:
            tiles[tool, setting], seconds = ask(tools[tool], job | {"setting": setting}, slide)
            rates[tool, setting].append(tiles[tool, setting] / seconds)
        leaders = (
            max((c for c in rates if c != OURS and c[1] in among), key=lambda c: statistics.median(rates[c]))
            for among in (["defaults"], ["best", "compiled"])
        )
        columns = [*leaders, OURS]
    return {column: (tiles[column], statistics.median(own)) for column, own in rates.items()}


def ask(process, job, slide):
    print(json.dumps([job, slide]), file=process.stdin, flush=True)
    said = deque(maxlen=40)
    for line in process.stdout:
        if line.startswith(ANSWER):
            return json.loads(line.removeprefix(ANSWER))
        said.append(line)
    sys.exit(f"{process.args[-1]} failed:\n{''.join(said)}")


def cells(results):
    """The last ratio is to the fastest of all the peers' runs, in case a peer's defaults beat its tuned settings."""
    theirs = {column: rate for column, (_, rate) in results.items() if column != OURS}
    defaults = [rate for (_, setting), rate in theirs.items() if setting == "defaults"]
    ratios = (results[OURS][1] / max(among) for among in (defaults, theirs.values()))
    return [*(f"{rate:,.1f} ({tiles:,})" for tiles, rate in results.values()), *(f"{ratio:.2f}×" for ratio in ratios)]


def show(*row):
    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
