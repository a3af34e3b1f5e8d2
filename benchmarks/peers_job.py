"""What the drivers of `benchmarks.peers` share. It runs in each tool's own environment, so it needs only timm."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from torch import nn
from torchvision import transforms

ANSWER = "Timed: "
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
NORMALISE = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)


class Tower(nn.Module):
    """The stock timm model, with the weights that zsmil reads from the same folder."""

    def __init__(self, model):
        super().__init__()
        state = load_file(Path(model["folder"], "model.safetensors"))
        if model["encoder"] == "keep":
            self.visual = timm.create_model("vit_large_patch16_224", init_values=1e-5, num_classes=0)
            self.visual_head = nn.Sequential(nn.Linear(1024, 768), nn.GELU(), nn.Linear(768, 768))
            self.load_state_dict({key: state[key.replace(".gamma", ".weight")] for key in self.state_dict()})
        else:
            self.visual = timm.create_model(model["encoder"].removeprefix("timm:"), num_classes=0)
            self.visual.load_state_dict(state)
            self.visual_head = nn.Identity()
        self.eval()

    def forward(self, images):
        return self.visual_head(self.visual(images)).float()  # NumPy has no bfloat16


def half(device):
    """Return the fastest type that the device has. Emulated bfloat16 is slower than float32."""
    if device != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def serve(prepare):
    """Answer each line of standard input, a job and a slide, with the tiles and seconds that the slide took.

    `prepare(job)` loads the model and returns a function of a slide and an empty folder, which stores the slide's
    features there and returns their number. A first, untimed slide pays for whatever is loaded late.
    """
    ready = {}
    for job, slide in map(json.loads, sys.stdin):
        if job["setting"] not in ready:
            ready[job["setting"]] = prepare(job)
            _timed(ready[job["setting"]], job["first"])
        print(f"\n{ANSWER}{json.dumps(_timed(ready[job['setting']], slide))}", flush=True)


def _timed(encode, slide):
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as out:
        start = time.perf_counter()
        return encode(Path(slide), Path(out)), time.perf_counter() - start
