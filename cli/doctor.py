"""What this machine has, and how to mend what it lacks."""

import platform
from collections.abc import Iterator
from importlib.metadata import version


def findings() -> Iterator[str]:
    yield f"zsmil {version('zsmil')} on Python {platform.python_version()}, {platform.system()}"
    for name, check in {"QuPath": _qupath, "Readers": _readers, "Device": _device, "Model hub": _hub}.items():
        try:
            yield f"{name}: {check()}"
        except (ImportError, OSError) as error:
            yield f"{name}: broken ({error}). Install zsmil again, in a new environment."


def _qupath() -> str:
    from qupath_plugin.java import NoQuPathError, start_qupath

    try:
        qupath = start_qupath()
    except NoQuPathError as error:
        return (
            f"{error} Without it, zsmil reads a project's slides and metadata, and the menu script loads the results."
        )
    return f"paquo finds {qupath.version} in {qupath.folder}"


def _readers() -> str:
    import openslide

    return f"tiffslide {version('tiffslide')}, OpenSlide {openslide.__library_version__}"


def _device() -> str:
    import torch

    from zsmil_core.encoders.devices import fast_dtype, pick_device

    device = pick_device("auto")
    name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    found = f"{device}{name}, in {str(fast_dtype(device)).removeprefix('torch.')}"
    if device.type != "cpu":
        return found
    with_cuda = "install zsmil again with `uv tool install --torch-backend auto`, since this PyTorch lacks CUDA"
    mend = "check its driver with nvidia-smi" if torch.version.cuda else with_cuda
    return f"{found}. No GPU was found. If there is an NVIDIA one, {mend}."


def _hub() -> str:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    from zsmil_core.encoders.catalogue import DEFAULT, row_of

    row = row_of(DEFAULT)
    assert row is not None
    try:
        get_hf_file_metadata(hf_hub_url(row.hub_id, "config.json"), timeout=5)
    except Exception:  # the hub's client and its transport share no base class
        return f"{DEFAULT} cannot be downloaded. Models that were used before still work; for others, give --weights."
    return f"{DEFAULT}, the default model, can be downloaded"
