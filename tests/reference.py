"""Independent answers: OpenSlide, Pillow and open_clip's own preprocessing, in float32."""

import csv
import json

import numpy as np
import openslide
from PIL import Image


def tile(slide, corner, side, size=256):
    region = slide.read_region(tuple(corner), 0, (side, side))
    white = Image.new("RGB", region.size, "white")
    white.paste(region, mask=region)
    return white.resize((size, size), Image.Resampling.BICUBIC)


def features(path, coords, side, model, transform):
    import torch

    with openslide.OpenSlide(path) as slide, torch.no_grad():
        images = torch.stack([transform(tile(slide, corner, side)) for corner in np.asarray(coords).tolist()])
        return model.eval().encode_image(images, normalize=True).numpy()


def predictions(out):
    with (out / "predictions.csv").open(newline="", encoding="utf-8-sig") as file:
        return {row["slide_id"]: row for row in csv.DictReader(file)}


def heatmap(out, slide_id):
    return json.loads((out / "heatmaps" / f"{slide_id}.geojson").read_bytes())["features"]


def files_under(folder):
    """Every file's content and time, to show that nothing was touched."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
