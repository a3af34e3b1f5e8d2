"""Finding an open_clip model's configuration and weights, without importing open_clip."""

from dataclasses import dataclass
from pathlib import Path

from zsmil_core.shared.errors import RefusedError, cause_of

CONFIG = "open_clip_config.json"
WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.safetensors", "open_clip_pytorch_model.bin")


@dataclass(frozen=True)
class ModelFiles:
    name: str
    config: Path
    weights: Path


def from_folder(folder: Path) -> ModelFiles:
    name = f"local-dir:{folder}"
    if not (folder / CONFIG).is_file():
        raise RefusedError(f"{name} has no {CONFIG}. Give --encoder local-dir:PATH with the model's folder.")
    found = [folder / file for file in WEIGHTS if (folder / file).is_file()][:1] or sorted(
        file for pattern in ("*.safetensors", "*.bin", "*.pth", "*.pt") for file in folder.glob(pattern)
    )
    if len(found) != 1:
        fault = f"several files of weights ({', '.join(file.name for file in found)})" if found else "no weights"
        raise RefusedError(f"{name} holds {fault}. Put the model's weights there as {WEIGHTS[0]} or {WEIGHTS[-1]}.")
    return ModelFiles(name, folder / CONFIG, found[0])


def from_hub(model_id: str) -> ModelFiles:
    return ModelFiles(f"hf-hub:{model_id}", _download(model_id, (CONFIG,)), _download(model_id, WEIGHTS))


def _download(model_id: str, choices: tuple[str, ...]) -> Path:
    """Return the first of these files that the hub, or its cache on this machine, has."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    for file in choices:
        try:
            return Path(hf_hub_download(model_id, file))
        except (OSError, ValueError, EntryNotFoundError) as error:
            failure = error
            if not isinstance(error, EntryNotFoundError):
                break
    raise RefusedError(
        f"hf-hub:{model_id} gave no {choices[0]}. Check that it names an open_clip model. For a gated one, ask for "
        f"access on its page and run `hf auth login`. With no network, copy its folder here and give "
        f"--encoder local-dir:PATH. The hub said: {cause_of(failure)}"
    ) from failure
