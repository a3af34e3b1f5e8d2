"""Reading alone: from a slide file to the model's input, beside the usual loop on the same cores.

Our times include starting the workers, fingerprinting the file and finding tissue. The loop is handed the tiles.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import open_clip

from benchmarks import inputs, usual_loop
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.devices import pick_device
from zsmil_core.encoders.runner import Runner
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.provenance import Tiling
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.stream import stream_tiles


def ours(path, scratch, runner=None):
    start = time.perf_counter()
    for block in stream_tiles([Slide(path)], Tiling(), Fingerprints(Path(tempfile.mkdtemp(dir=scratch)))):
        if runner:
            for batch in runner.upload(block).split(runner.batch_size):
                last = runner.normalise(batch)
    if runner:
        last.cpu()
    return len(block.plan.coords) / (time.perf_counter() - start), block.plan


def loop(path, plan, device):
    side = Tiling().side_level0(slide_mpp=plan.scan.mpp)
    start = time.perf_counter()
    for batch in usual_loop.loader(path, plan.coords, side, open_clip.image_transform(224, is_train=False), device):
        batch.to(device)
    return len(plan.coords) / (time.perf_counter() - start)


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="*", type=Path, help="by default, drawn slides of 14,400 tiles")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    device = pick_device(args.device)
    runner = Runner(find_encoder(inputs.write_small_model(scratch / "model")), 256, device, print)
    slides = args.slides or inputs.write_slides(scratch, 14_400)
    print(
        f"tiles/s, median of {args.repeats}\nµm/px    tiles  usual loop   ours, decoded   ours, model input on {device}"
    )
    for path in slides:
        runs = []
        for _ in range(args.repeats):
            decoded, plan = ours(path, scratch)
            runs.append((loop(path, plan, device), decoded, ours(path, scratch, runner)[0]))
        usual, decoded, ready = map(statistics.median, zip(*runs, strict=True))
        print(
            f"{plan.scan.mpp:<6} {len(plan.coords):7,} {usual:11,.0f} "
            f"{decoded:8,.0f} {decoded / usual:5.1f}× {ready:8,.0f} {ready / usual:5.1f}×"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
