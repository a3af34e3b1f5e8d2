"""The catalogue's data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from zsmil_core.shared.provenance import Preprocessing

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OPENAI = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)


@dataclass(frozen=True)
class Recipe:
    """How a model is built and fed."""

    loader: Literal["keep", "conch", "open_clip", "plip", "vit", "dinov2", "timm"]
    """A module of `loaders`."""
    preprocessing: Preprocessing
    config: str | None = None
    """The model's transformers configuration, if it has one."""
    image: Mapping[str, Any] = field(default_factory=dict)
    text: Mapping[str, Any] = field(default_factory=dict)
    vocabulary: tuple[str, ...] = ()
    """The model's tokenizer needs one of these files."""

    @property
    def has_text(self) -> bool:
        return self.loader in ("keep", "conch", "open_clip", "plip")


@dataclass(frozen=True)
class Row:
    name: str
    hub_id: str
    recipe: Recipe
    dim: int
    million_parameters: int
    licence: str
    gated: bool
    aliases: tuple[str, ...] = ()
    """What other tools call it, where that differs by more than letter case and punctuation."""
    hides_projection: bool = False
    """Whether other tools save its features outside the text space."""


OPEN_CLIP = Recipe("open_clip", Preprocessing(224, *_OPENAI, "bicubic"))
"""open_clip's own defaults. What a model's configuration states counts before them."""

_WORD_PIECES = "tokenizer.json", "vocab.txt"
_VIT_L = {"model_name": "vit_large_patch16_224", "init_values": 1e-5}
_SWIGLU = {"init_values": 1e-5, "swiglu": True}
_DINOV2 = Recipe("dinov2", Preprocessing(224, *_IMAGENET, "bicubic", resized_px=256), "config.json")

ROWS = (
    Row(
        "keep",
        "Astaxanthin/KEEP",
        Recipe("keep", Preprocessing(224, *_IMAGENET, "bicubic"), "config.json", _VIT_L, vocabulary=_WORD_PIECES),
        dim=768,
        million_parameters=414,
        licence="MIT, trained from UNI (CC BY-NC-ND 4.0)",
        gated=False,
    ),
    Row(
        "conch",
        "MahmoodLab/CONCH",
        Recipe(
            "conch",
            Preprocessing(448, *_OPENAI, "bicubic"),
            image={"model_name": "vit_base_patch16_224", "img_size": 448},
            text={"vocab_size": 32007, "width": 768, "heads": 12, "layers": 12},
        ),
        dim=512,
        million_parameters=395,
        licence="CC BY-NC-ND 4.0",
        gated=True,
        aliases=("conch_v1", "conch_vision", "mahmood-conch"),
        hides_projection=True,
    ),
    Row("quiltnet-b-32", "wisdomik/QuiltNet-B-32", OPEN_CLIP, 512, 151, "MIT", gated=False),
    Row("quiltnet-b-16", "wisdomik/QuiltNet-B-16", OPEN_CLIP, 512, 150, "MIT", gated=False),
    Row(
        "biomedclip",
        "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224",
        Recipe(
            "open_clip",
            Preprocessing(224, *_OPENAI, "bicubic"),
            text={"model_type": "bert", "vocab_size": 30522, "num_hidden_layers": 12},
            vocabulary=_WORD_PIECES,
        ),
        dim=512,
        million_parameters=196,
        licence="MIT",
        gated=False,
    ),
    Row(
        "plip",
        "vinid/plip",
        Recipe(
            "plip", Preprocessing(224, *_OPENAI, "bicubic"), "config.json", vocabulary=("tokenizer.json", "vocab.json")
        ),
        dim=512,
        million_parameters=151,
        licence="non-commercial",
        gated=False,
        aliases=("plip_vision",),
    ),
    Row(
        "uni",
        "MahmoodLab/UNI",
        Recipe("vit", Preprocessing(224, *_IMAGENET, "bilinear"), image=_VIT_L),
        dim=1024,
        million_parameters=303,
        licence="CC BY-NC-ND 4.0",
        gated=True,
        aliases=("uni_v1", "mahmood-uni"),
    ),
    Row(
        "uni2-h",
        "MahmoodLab/UNI2-h",
        Recipe(
            "vit",
            Preprocessing(224, *_IMAGENET, "bilinear"),
            image={"model_name": "vit_giant_patch14_224", "embed_dim": 1536, "depth": 24, "num_heads": 24}
            | {"mlp_ratio": 2.66667 * 2, "reg_tokens": 8, "no_embed_class": True, **_SWIGLU},
        ),
        dim=1536,
        million_parameters=681,
        licence="CC BY-NC-ND 4.0",
        gated=True,
        aliases=("uni2", "uni_v2", "mahmood-uni2"),
    ),
    Row(
        "virchow2",
        "paige-ai/Virchow2",
        Recipe(
            "vit",
            Preprocessing(224, *_IMAGENET, "bicubic"),
            image={"model_name": "vit_huge_patch14_224", "mlp_ratio": 5.3375, "reg_tokens": 4, "global_pool": ""}
            | _SWIGLU,
        ),
        dim=2560,
        million_parameters=631,
        licence="CC BY-NC-ND 4.0",
        gated=True,
    ),
    Row(
        "h-optimus-0",
        "bioptimus/H-optimus-0",
        Recipe(
            "vit",
            Preprocessing(224, *_H_OPTIMUS, "bilinear"),
            image={"model_name": "vit_giant_patch14_reg4_dinov2", "img_size": 224, "init_values": 1e-5},
        ),
        dim=1536,
        million_parameters=1135,
        licence="Apache 2.0",
        gated=True,
    ),
    Row(
        "phikon-v2",
        "owkin/phikon-v2",
        Recipe("dinov2", Preprocessing(224, *_IMAGENET, "bicubic"), "config.json"),
        dim=1024,
        million_parameters=303,
        licence="Owkin non-commercial",
        gated=False,
    ),
    Row("dinov2-small", "facebook/dinov2-small", _DINOV2, 384, 22, "Apache 2.0", gated=False),
    Row("dinov2-base", "facebook/dinov2-base", _DINOV2, 768, 87, "Apache 2.0", gated=False),
    Row("dinov2-large", "facebook/dinov2-large", _DINOV2, 1024, 304, "Apache 2.0", gated=False),
)
