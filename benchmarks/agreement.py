"""The tuned path against a plain one, on a transformer's real weights: DINOv2-small, which the hub gives freely.

python -m benchmarks.agreement SLIDES LABELS

The plain path is OpenSlide at full size, Pillow, and transformers' own processor and model in float32.
"""

import sys
import tempfile

import numpy as np
import openslide
import torch
from transformers import AutoImageProcessor, AutoModel

import zsmil_core as zsmil
from tests import reference

MODEL, TILES = "facebook/dinov2-small", 40


@torch.no_grad()
def main(slides, labels, out):
    summary = zsmil.run(zsmil.read_cohort(slides, labels=labels), encoder=MODEL, max_tiles=TILES, out=out)
    model, processor = AutoModel.from_pretrained(MODEL).eval(), AutoImageProcessor.from_pretrained(MODEL)
    cosines, calls = [], []
    for entry in summary.entries:
        bag = zsmil.read_bag(summary.out / "features" / f"{entry.id}.h5")
        with openslide.OpenSlide(entry.source.path) as slide:
            images = [reference.tile(slide, corner, bag.origin.side_level0) for corner in bag.coords.tolist()]
        plain = torch.nn.functional.normalize(model(**processor(images, return_tensors="pt")).pooler_output).numpy()
        cosines.append((plain * bag.features).sum(1))
        calls.append([summary.head(features).probabilities for features in (plain, bag.features)])
    plain, tuned = np.array(calls).transpose(1, 0, 2)
    print(f"Cosine: lowest slide {min(map(np.mean, cosines)):.4f}, lowest tile {min(map(min, cosines)):.4f}")
    print(f"{(plain.argmax(1) == tuned.argmax(1)).sum()} of {len(calls)} calls are the same")
    print(f"Probabilities differ by at most {np.abs(plain - tuned).max():.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:], folder)
