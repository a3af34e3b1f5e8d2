"""From a slide to stored features, beside TRIDENT, LazySlide and slide2vec, each at its defaults and at its best.

All get the same slides, weights and cores, one after another, and each counts its own tiles. Times include finding
tissue and writing, and leave out imports and loading the model. Install each peer in an environment of its own, with
cuCIM if it is to run on a GPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.peers_inputs import KINDS, MODELS, write_model, write_slide
from zsmil_core.encoders.devices import pick_device

PEERS = "TRIDENT", "LazySlide", "slide2vec"
SETTINGS = "defaults", "best"


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in PEERS:
        parser.add_argument(f"--{peer.lower()}", dest=peer, metavar="PYTHON", help=f"the Python that has {peer}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tiles", type=int, help="about how many a slide has: 64 on a CPU, else 20,000")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--compile", action="store_true", help="LazySlide compiles at its best, in untimed minutes")
    args = parser.parse_args()
    pythons = {peer: python for peer in PEERS if (python := getattr(args, peer))}
    if not pythons:
        parser.error("give the Python of at least one peer")
    device = str(pick_device(args.device))
    tiles = args.tiles or (64 if device == "cpu" else 20_000)
    job = {
        "device": device,
        "compile": args.compile,
        "models": {name: write_model(scratch / name.replace("/", ""), MODELS[name]) for name in args.models},
        "first": write_slide(scratch / "first", 4, *KINDS[args.kinds[0]]),
        "slides": {kind: write_slide(scratch / kind, tiles, *KINDS[kind]) for kind in args.kinds},
    }
    (scratch / "job.json").write_text(json.dumps(job))
    ours = run("zsmil", sys.executable, scratch)["defaults"]
    theirs = {peer: run(peer, python, scratch) for peer, python in pythons.items()}
    print(f"Tiles/s on {device}, with each tool's number of tiles in brackets.\n\n{table(ours, theirs)}")


def run(tool, python, scratch):
    print(f"Timing {tool}", file=sys.stderr)
    command = [Path(python).absolute(), "-m", f"benchmarks.peers_{tool.lower()}", scratch / "job.json"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{tool} failed:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}")
    return json.loads((scratch / "results.json").read_text())


def table(ours, theirs):
    """The last ratio is to the fastest of all the peers' runs, in case a peer's defaults beat its tuned settings."""
    columns = {f"{peer}, {setting}": results[setting] for peer, results in theirs.items() for setting in SETTINGS}
    lines = [["Model, slide", *columns, "zsmil", "To the fastest defaults", "To the fastest of all"]]
    lines.append(["---"] * len(lines[0]))
    for row, (tiles, seconds) in ours.items():
        cells = [f"{n / s:,.1f} ({n:,})" for n, s in (column[row] for column in (*columns.values(), ours))]
        rates = [n / s for n, s in (column[row] for column in columns.values())]
        lines.append([row, *cells, *(f"{tiles / seconds / max(among):.2f}×" for among in (rates[::2], rates))])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
