"""Reading a file of weights, and filling a model from it with no key missing or left over."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar
from zipfile import is_zipfile

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from zsmil_core.shared.entries import Floats
from zsmil_core.shared.events import some_of

State = dict[str, Tensor]
_Module = TypeVar("_Module", bound=nn.Module)


def load_arrays(path: Path) -> Any:
    """Return what `torch.save` wrote, mapped into memory. No code in the file is run."""
    try:
        return torch.load(path, "cpu", weights_only=True, mmap=is_zipfile(path))
    except UnpicklingError as error:  # its text advises loading the file unsafely
        raise ValueError("it holds something other than arrays") from error


def read_checkpoint(path: Path) -> State:
    """Return the tensors, mapped into memory: only those that are used are read."""
    if path.suffix == ".safetensors":
        state = load_file(path)
    else:
        saved = load_arrays(path)
        state = saved.get("state_dict", saved)
    # Older versions of transformers saved position_ids, which only count from 0.
    return {key.removeprefix("module."): value for key, value in state.items() if not key.endswith(".position_ids")}


def under(state: State, *prefixes: str) -> State:
    return {key: value for key, value in state.items() if key.startswith(prefixes)}


def filled(state: State, **modules: nn.Module) -> nn.ModuleDict:
    """Fill each module with the weights whose keys begin with its name, and set it to evaluation."""
    return fill(nn.ModuleDict(modules), under(state, *(f"{name}." for name in modules)))


def fill(module: _Module, state: State) -> _Module:
    keys = module.load_state_dict(state, strict=False)
    check_keys(keys.missing_keys, keys.unexpected_keys)
    return module.eval()


def check_keys(missing: list[str], unexpected: list[str]) -> None:
    if missing:
        raise ValueError(f"it lacks {some_of(missing)}")
    if unexpected:
        raise ValueError(f"it has {some_of(unexpected)}, which the model has not")


def projection_in(state: State) -> Floats | None:
    """Return the image tower's last matrix as [dim_in, dim], if that alone leads to the text space."""
    matrices = [state[key] for key in ("visual.proj_contrast", "visual.proj") if key in state]
    for layer in ("visual.head.proj", "visual_projection"):
        if f"{layer}.weight" in state and f"{layer}.bias" not in state:
            matrices.append(state[f"{layer}.weight"].T)
    return matrices[0].detach().float().numpy().copy() if matrices else None
