"""A tiny open_clip model, trained from nothing on drawn tiles and their captions."""

import json
from pathlib import Path

import cv2
import numpy as np
import open_clip
import torch
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy

from zsmil_core.demo.drawing import draw_tissue
from zsmil_core.encoders.open_clip_files import CONFIG, WEIGHTS
from zsmil_core.mil.task import Task, load_task
from zsmil_core.shared.events import OnEvent, Progress

_INPUT_PX, _STEPS, _TILES_A_KIND = 32, 200, 16
_MODEL = {
    "embed_dim": 32,
    "vision_cfg": {"image_size": _INPUT_PX, "patch_size": 4, "width": 48, "head_width": 24, "layers": 2},
    "text_cfg": {"context_length": 24, "width": 32, "heads": 2, "layers": 1},
}


def train_toy_encoder(folder: Path, on_event: OnEvent) -> None:
    """Train the model, and save it where `local-dir:` finds it."""
    rng = np.random.default_rng(0)
    captions = Task(
        {**load_task("nsclc").classes, "normal": ["normal lung", "alveoli", "tissue with no tumour"]}
    ).prompts
    tokenise = open_clip.SimpleTokenizer(context_length=24)
    tokens = [tokenise(list(texts)) for texts in captions.values()]
    sheets = [_sheet(kind, rng) for kind in captions]
    kinds = torch.arange(len(captions)).repeat_interleave(_TILES_A_KIND)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = open_clip.CLIP(**_MODEL)
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3, fused=True)
    for step in range(1, _STEPS + 1):
        corners = rng.integers(sheets[0].shape[1] - _INPUT_PX, size=(_TILES_A_KIND, 2))
        tiles = torch.stack([sheet[:, y : y + _INPUT_PX, x : x + _INPUT_PX] for sheet in sheets for x, y in corners])
        texts = torch.stack([some[rng.integers(len(some))] for some in tokens])
        cosines = model.encode_image(tiles, normalize=True) @ model.encode_text(texts, normalize=True).T
        optimiser.zero_grad()
        cross_entropy(model.logit_scale.exp() * cosines, kinds).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        on_event(Progress("Training a toy encoder", step, _STEPS, "steps"))
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / WEIGHTS[0])
    config = {"model_cfg": _MODEL, "preprocess_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (folder / CONFIG).write_text(json.dumps(config), "utf-8")


def _sheet(kind: str, rng: np.random.Generator) -> torch.Tensor:
    """Return 8 × 8 tiles' worth of one tissue, as the model sees it."""
    small = cv2.resize(draw_tissue(kind, 8 * 256, rng), (8 * _INPUT_PX,) * 2, interpolation=cv2.INTER_AREA)
    return torch.from_numpy(small).permute(2, 0, 1) / 127.5 - 1
