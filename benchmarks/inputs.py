"""Slides and models of any size to time, made on the spot."""

import json
import math
import shutil
import sys
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path

import cv2
import h5py
import numpy as np
import simplejpeg
import tifffile

import zsmil_core as zsmil
from zsmil_core.demo.drawing import draw_tissue
from zsmil_core.features.bag_file import write_bag
from zsmil_core.mil.prototypes import unit
from zsmil_core.shared.files import fingerprint

STORED = 240
ZSMIL = [Path(sys.executable).with_name("zsmil")]


def random_bags(folder, slides, tiles, *, suffix=".h5", distinct=None):
    """Write bags of 512 dimensions as CLAM does, with labels.csv and strong.npz. Past `distinct`, they are links."""
    rng, axes, bags = np.random.default_rng(0), np.eye(512, dtype=np.float32), folder / f"{suffix[1:]}_files"
    bags.mkdir(parents=True)
    for number in range(slides):
        path = bags / f"{number}{suffix}"
        if distinct and number >= distinct:
            path.hardlink_to(bags / f"{number % distinct}{suffix}")
            continue
        features = axes[-1] + 0.1 * axes[number % 2] + 0.05 * rng.standard_normal((tiles, 512), np.float32)
        features /= np.linalg.norm(features, axis=1, keepdims=True)
        if suffix == ".pt":
            import torch

            torch.save(torch.from_numpy(features), path)
            continue
        with h5py.File(path, "w") as file:
            file["features"], file["coords"] = features, 256 * np.stack(np.divmod(np.arange(tiles), 100), 1)
    (folder / "labels.csv").write_text(
        "slide_id,case_id,label\n" + "".join(f"{n},{n},{'AB'[n % 2]}\n" for n in range(slides))
    )
    background = axes[-2] + 0.3 * axes[2:12]
    np.savez(folder / "strong.npz", prototypes=axes[-2] + 0.3 * axes[:2], classes=["A", "B"], background=background)
    return folder


def write_slide(path, tiles, mpp):
    """Write an Aperio-style JPEG slide of about this many tiles: drawn tissue, with grain for a real file size."""
    rng = np.random.default_rng(0)
    sheet = draw_tissue("LUSC", 8 * STORED, rng) + rng.normal(0, 7, (8 * STORED, 8 * STORED, 1))
    sheet = sheet.clip(0, 255).astype(np.uint8)
    side = round(math.sqrt(tiles)) * round(128 / mpp)
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for shrink in (1, 4, 16):
            level = np.tile(cv2.resize(sheet, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA), (shrink, shrink, 1))
            corners = product(range(0, len(level), STORED), repeat=2)
            stored = [
                simplejpeg.encode_jpeg(level[y : y + STORED, x : x + STORED].copy(), 80, colorsubsampling="420")
                for y, x in corners
            ]
            size = side // shrink
            file.write(
                islice(cycle(stored), math.ceil(size / STORED) ** 2),
                shape=(size, size, 3),
                dtype="uint8",
                tile=(STORED, STORED),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=f"Aperio Image Library\n|MPP = {mpp}",
                metadata=None,
            )
    return path


def write_slides(folder, tiles):
    """One slide at 20x, one at 40x, and one at 40x whose tiles fall between the decoded pixels."""
    return [write_slide(folder / f"{mpp}.svs", tiles, mpp) for mpp in (0.5, 0.25, 0.2527)]


def write_model(folder, architecture="ViT-B-16", **changes):
    """Save one of open_clip's architectures with random weights, and return its `--encoder` name."""
    import open_clip
    from safetensors.torch import save_file

    config = open_clip.get_model_config(architecture) | changes
    folder.mkdir()
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return f"local-dir:{folder}"


def write_small_model(folder):
    """A model that costs next to nothing, with the 512 dimensions of a real one."""
    return write_model(
        folder,
        vision_cfg={"image_size": 224, "patch_size": 32, "width": 16, "head_width": 16, "layers": 1},
        text_cfg={"width": 16, "heads": 1, "layers": 1},
    )


def encoded_cohort(scratch, count, tiles):
    """Return the slides and their working folder. The slides are one drawn picture, each with a few bytes of its own
    at the end. It is encoded once; each slide's stored features are that bag with noise."""
    slides, out = scratch / "slides", scratch / "out"
    slides.mkdir()
    # At 2 µm/px, 10,000 tiles fit a file that is small enough to copy 200 times.
    first, encoder = write_slide(slides / "0.svs", tiles, 2.0), write_small_model(scratch / "model")
    zsmil.encode(zsmil.read_cohort(first), encoder=encoder, out=out, on_event=lambda _: None)
    bag, rng = zsmil.read_bag(out / "features" / "0.h5"), np.random.default_rng(0)
    noise = 0.02 * rng.standard_normal(bag.features.shape, np.float32)
    for number in range(1, count):
        path = shutil.copyfile(first, slides / f"{number}.svs")
        with path.open("ab") as file:
            file.write(str(number).encode())
        scan = replace(bag.origin.scan, fingerprint=fingerprint([path]), size_bytes=path.stat().st_size, warnings=())
        features = unit(bag.features + rng.permutation(noise) + noise[number] + noise[number % 2])
        write_bag(
            out / "features" / f"{number}.h5", replace(bag, features=features, origin=replace(bag.origin, scan=scan))
        )
    return slides, out


def label(sheet, count):
    sheet.write_text("slide_id,label\n" + "".join(f"{n},{('LUAD', 'LUSC')[n % 2]}\n" for n in range(count)))
    return sheet
