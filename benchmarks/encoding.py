"""From a slide to stored features, beside the usual loop on the same cores. Both times include loading the model."""

import argparse
import tempfile
import time
from pathlib import Path

import zsmil_core as zsmil
from benchmarks import inputs, usual_loop
from zsmil_core.encoders.devices import fast_dtype, pick_device


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="*", type=Path, help="by default, drawn slides at 20x and 40x")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--architecture", default="ViT-B-16")
    args = parser.parse_args()
    device = pick_device(args.device)
    tiles = 400 if device.type == "cpu" else 60_000
    encoder = inputs.write_model(scratch / "model", args.architecture)
    slides = args.slides or inputs.write_slides(scratch, tiles)
    print(f"{args.architecture} on {device}, ours in {fast_dtype(device)}; tiles/s")
    print("µm/px    tiles  usual loop      ours   ratio  mean cosine")
    for number, path in enumerate(slides):
        start = time.perf_counter()
        summary = zsmil.encode(zsmil.read_cohort(path), encoder=encoder, device=args.device, out=scratch / str(number))
        ours = time.perf_counter() - start
        bag = zsmil.read_bag(summary.out / "features" / f"{summary.entries[0].id}.h5")
        start = time.perf_counter()
        theirs = usual_loop.encode(path, bag.coords, bag.origin.side_level0, encoder, device, scratch / "usual.h5")
        usual, count = time.perf_counter() - start, len(bag.coords)
        print(
            f"{bag.origin.scan.mpp:<6} {count:7,} {count / usual:11,.1f} {count / ours:9,.1f} {usual / ours:6.1f}× "
            f"{(theirs * bag.features).sum(1).mean():12.4f}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
