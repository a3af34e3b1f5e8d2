"""A head with its provenance: saved as safetensors, and served as a `Predictor`."""

from functools import cached_property
from pathlib import Path
from threading import Lock

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from zsmil_core.encoders.devices import pick_device
from zsmil_core.mil.anchored.network import AnchoredHead
from zsmil_core.mil.networks import ZeroShotHead, ZsMilHead
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.files import digest
from zsmil_core.shared.prediction import HeadInfo, Scores, check_features

VERSION = 1
_KEY = "zsmil"
"""All metadata is one JSON text: safetensors writes several keys in random order, and equal heads would differ."""


class Head:
    def __init__(
        self, module: ZeroShotHead | AnchoredHead, info: HeadInfo, device: str = "cpu", projection: Floats | None = None
    ) -> None:
        self.info, self.dim = info, module.text_prototypes.shape[1]
        self.projection = projection
        module.negative = info.negative_index
        self._one_at_a_time = Lock()  # each call already uses all cores
        self.device = pick_device(device)
        self.module = module.to(self.device).eval().requires_grad_(False)

    @cached_property
    def id(self) -> str:
        return digest(self.to_bytes())[:12]

    @torch.inference_mode()
    def __call__(self, features: Floats) -> Scores:
        """Return the scores of one bag's features [tiles, dim]."""
        check_features(features, self.dim)
        with self._one_at_a_time:
            outputs = self.module(torch.as_tensor(features, dtype=torch.float32, device=self.device))
        return Scores(*(output.cpu().numpy() for output in outputs))

    def to_bytes(self) -> bytes:
        metadata = msgspec.json.encode({"format_version": VERSION, **msgspec.to_builtins(self.info)})
        weights = {name: tensor.cpu() for name, tensor in self.module.state_dict().items()}
        weights |= {} if self.projection is None else {"projection": torch.tensor(self.projection).contiguous()}
        return save(weights, {_KEY: metadata.decode()})


def load_head(path: str | Path, *, device: str = "cpu") -> Head:
    """Return the head that `run` or `train` saved. Any other file is refused."""
    try:
        with safe_open(path, "pt") as file:
            metadata = msgspec.json.decode((file.metadata() or {})[_KEY])
            # Copies, or the head would change with its file.
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if metadata["format_version"] > VERSION:
            raise RefusedError(f"{path} was written by a newer zsmil. Upgrade zsmil to read it.")
        info = msgspec.convert(metadata, HeadInfo)
        if len(weights["text_prototypes"]) != len(info.classes) or not all(
            w.isfinite().all() for w in weights.values()
        ):
            raise ValueError("its weights are damaged")
        projection = weights.pop("projection").numpy() if "projection" in weights else None
        module = _module(info, weights)
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError, msgspec.DecodeError) as error:
        raise RefusedError(
            f"{path} cannot be read as a zsmil head ({cause_of(error)}). Give the head.safetensors of a run."
        ) from error
    return Head(module, info, device, projection)


def _module(info: HeadInfo, weights: dict[str, torch.Tensor]) -> ZeroShotHead | AnchoredHead:
    if info.method == "anchored":
        return AnchoredHead(weights, info.negative_index)
    start = weights["text_prototypes"], float(weights["logit_scale"])
    with torch.device("meta"):
        if info.recipe:
            module: ZeroShotHead = ZsMilHead(*start, weights["labelled"], info.recipe.aggregator)
        else:
            module = ZeroShotHead(*start, info.top_k)
    module.load_state_dict(weights, assign=True)
    return module
