"""Small slides and models, made with the libraries alone."""

import json

import cv2
import numpy as np
import tifffile

GLASS, PINK = (244, 244, 244), (220, 130, 180)


def scene(width=1500, height=1100, seed=0):
    """Smooth, coloured texture on all of the slide: a shift or a wrong colour space shows."""
    coarse = np.random.default_rng(seed).uniform((150, 40, 130), (240, 130, 220), (height // 24, width // 24, 3))
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)


def glass(width, height, *boxes):
    """Glass with pink boxes, each as x, y, width, height."""
    pixels = np.full((height, width, 3), GLASS, np.uint8)
    for x, y, w, h in boxes:
        pixels[y : y + h, x : x + w] = PINK
    return pixels


def write_svs(path, pixels, mpp=0.5, levels=(1, 4), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    description = "Aperio Image Library\nx" + (f"|MPP = {mpp}" if mpp else "|AppMag = 20")
    options = {"tile": (240, 240), "compression": "jpeg", "photometric": "rgb"} | options
    with tifffile.TiffWriter(path) as file:
        for shrink in levels:
            size = pixels.shape[1] // shrink, pixels.shape[0] // shrink
            level = cv2.resize(pixels[: size[1] * shrink, : size[0] * shrink], size, interpolation=cv2.INTER_AREA)
            file.write(level, description=description, metadata=None, **options)
    return path


def write_encoded(path, tiles, shape, mpp=0.5, **options):
    """An Aperio file of one level, from tiles that are already compressed."""
    description = f"Aperio Image Library\nx|MPP = {mpp}"
    tifffile.imwrite(path, iter(tiles), shape=shape, dtype="u1", description=description, metadata=None, **options)
    return path


def cells(pixels, side):
    """The stored tiles of an image, padded with black as scanners may pad them."""
    padded = np.pad(pixels, ((0, -pixels.shape[0] % side), (0, -pixels.shape[1] % side), (0, 0)))
    height, width = padded.shape[:2]
    return [padded[y : y + side, x : x + side].copy() for y in range(0, height, side) for x in range(0, width, side)]


def zero_half_of_tile(path, index):
    with tifffile.TiffFile(path) as file:
        offset, size = file.pages[0].dataoffsets[index], file.pages[0].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset + size * 3 // 4)
        file.write(bytes(size // 4))


def write_model(folder, seed=0, preprocess=None, **changes):
    """A tiny open_clip model with random weights. Returns its `--encoder` name."""
    import open_clip
    import torch
    from safetensors.torch import save_file

    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 64, "patch_size": 16, "width": 32, "head_width": 16, "layers": 1},
        "text_cfg": {"context_length": 32, "width": 16, "heads": 1, "layers": 1},
    } | changes
    torch.manual_seed(seed)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": preprocess or {}}))
    return f"local-dir:{folder}"


def writable_copy(source, target):
    for file in filter(lambda path: path.is_file(), source.rglob("*")):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
    return target


def write_cohort(folder, patients=40, slides_each=1, classes=("A", "B"), signal=0.25, seed=0):
    """Bags with no positions whose tiles lean towards their class's axis, with a sheet and prototypes to match.

    A patient's bags are nearly the same. Returns the command-line arguments that name all three.
    """
    import h5py

    rng, axes, rows = np.random.default_rng(seed), np.eye(16), ["slide_id,case_id,site,label"]
    (folder / "bags").mkdir(parents=True)
    for patient in range(patients):
        target = patient % len(classes)
        own = axes[-1] + signal * axes[target] + rng.normal(0, 0.1, 16)
        for name in (f"s{patient:03d}-{number}" for number in range(slides_each)):
            with h5py.File(folder / "bags" / f"{name}.h5", "w") as file:
                file["features"] = (own + rng.normal(0, 0.1, (rng.integers(5, 15), 16))).astype("f4")
            rows.append(f"{name},P{patient},H{patient // len(classes) % 5},{classes[target]}")
    (folder / "labels.csv").write_text("\n".join(rows))
    np.savez(folder / "text.npz", prototypes=axes[-2] + 0.3 * axes[: len(classes)], classes=classes)
    return [folder / "bags", "--labels", folder / "labels.csv", "--prototypes", folder / "text.npz"]
