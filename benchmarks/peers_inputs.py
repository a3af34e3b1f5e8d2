"""The slides and models of `benchmarks.peers`. Slides have glass around their tissue, which Otsu's method needs."""

import json
import math
from functools import cache, partial
from itertools import product

import cv2
import imagecodecs
import numpy as np
import simplejpeg
import tifffile
import timm
from safetensors.torch import save_file

from benchmarks.inputs import STORED
from tests import published
from zsmil_core.demo.drawing import draw_tissue

MODELS = {"ViT-B/16": "timm:vit_base_patch16_224", "ViT-L/16": "keep"}
KINDS = {f"{power}x-{codec}": (power, codec) for codec in ("jpeg", "jpeg2000") for power in (20, 40)}
CODECS = {
    "jpeg": (
        partial(simplejpeg.encode_jpeg, quality=80, colorsubsampling="420"),
        {"compression": "jpeg", "photometric": "ycbcr", "subsampling": (2, 2)},
    ),
    "jpeg2000": (
        partial(imagecodecs.jpeg2k_encode, level=36, codecformat="j2k", reversible=False),
        {"compression": 33005, "photometric": "rgb"},
    ),
}


def write_slide(folder, tiles, power, codec):
    """Write an Aperio-style slide with a square of about this many tiles, alone in its folder."""
    rng, (compress, options) = np.random.default_rng(0), CODECS[codec]
    sheet = draw_tissue("LUSC", 8 * STORED, rng) + rng.normal(0, 7, (8 * STORED, 8 * STORED, 1))
    sheet, tile_px = sheet.clip(0, 255).astype(np.uint8), 256 * power // 20
    margin, side = 2 * tile_px, (round(math.sqrt(tiles)) + 4) * tile_px
    folder.mkdir()
    with tifffile.TiffWriter(folder / "slide.svs", bigtiff=True) as file:
        for shrink in (1, 4, 16):
            level = cv2.resize(sheet, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA)
            level, size = np.pad(level, ((0, 1), (0, 1), (0, 0)), constant_values=244), side // shrink
            # Along either axis, which pixel of the level each of the slide's shows. The last one is glass.
            at = np.arange(math.ceil(size / STORED) * STORED)
            at = np.where((at >= margin // shrink) & (at < size - margin // shrink), at % (len(level) - 1), -1)
            runs = list(map(tuple, at.reshape(-1, STORED).tolist()))
            stored = cache(lambda rows, columns, level=level: compress(level[np.ix_(rows, columns)]))
            file.write(
                (stored(*cell) for cell in product(runs, repeat=2)),
                shape=(size, size, 3),
                dtype="uint8",
                tile=(STORED, STORED),
                description=f"Aperio Image Library\n|AppMag = {power}|MPP = {10 / power}",
                metadata=None,
                **options,
            )
    return str(folder / "slide.svs")


def write_model(folder, encoder):
    folder.mkdir()
    if encoder == "keep":
        published.keep(folder, 24)
    else:
        model = timm.create_model(encoder.removeprefix("timm:"), num_classes=0)
        save_file(model.state_dict(), folder / "model.safetensors")
        config = {"architecture": encoder.removeprefix("timm:"), "pretrained_cfg": model.pretrained_cfg}
        config["pretrained_cfg"] |= dict(zip(("mean", "std"), published.IMAGENET, strict=True), crop_pct=1.0)
        (folder / "config.json").write_text(json.dumps(config))
    return {"encoder": encoder, "folder": str(folder)}
