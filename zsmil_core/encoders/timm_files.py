"""Finding a timm model's configuration and weights. timm is imported only for what no file says."""

from typing import Any, Literal

import msgspec

from zsmil_core.encoders.parts import Parts, loading, read_config
from zsmil_core.encoders.rows import Recipe
from zsmil_core.encoders.sources import WEIGHTS, Folder, Source
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.provenance import Preprocessing

_CONFIG = "config.json"


class _Config(msgspec.Struct):
    architecture: str
    pretrained_cfg: dict[str, Any]
    model_args: dict[str, Any] = {}


class _Input(msgspec.Struct):
    input_size: tuple[Literal[3], int, int]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    interpolation: Literal["bicubic", "bilinear"]
    crop_pct: float = 0.875


def with_tag(model: str) -> str:
    """Return `resnet18` as `resnet18.a1_in1k`: the weights that timm means by it."""
    return model if "." in model or "/" in model else f"{model}.{_registered(model).pretrained_cfg['tag']}"


def find_timm_parts(source: Source, model: str) -> Parts:
    is_bare = isinstance(source, Folder) and "/" not in model and not (source.path / _CONFIG).is_file()
    config = _registered(model) if is_bare else read_config(source, _CONFIG, _Config)
    weights = source.weights(WEIGHTS, ())
    with loading(source, weights):
        given = msgspec.convert(config.pretrained_cfg, _Input)
        _, size_px, width_px = given.input_size
        if size_px != width_px:
            raise ValueError("its input is not square")
    resized_px = int(size_px / given.crop_pct)
    preprocessing = Preprocessing(
        size_px, given.mean, given.std, given.interpolation, None if resized_px == size_px else resized_px
    )
    recipe = Recipe("timm", preprocessing, image=config.pretrained_cfg)
    return Parts(source, recipe, weights, {"model_name": config.architecture, **config.model_args})


def _registered(model: str) -> _Config:
    import timm

    is_known = any(model in (name, name.partition(".")[0]) for name in timm.list_pretrained())
    config = timm.get_pretrained_cfg(model) if is_known else None
    if not config:
        raise RefusedError(
            f"timm:{model} is not a pretrained model of timm. Give a name such as timm:resnet18.a1_in1k."
        )
    return _Config(model.partition(".")[0], config.to_dict(remove_null=True))  # type: ignore[no-untyped-call]
