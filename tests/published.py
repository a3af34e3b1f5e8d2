"""Folders laid out as each catalogue model is published, with random weights, made with the libraries alone.

Each writer returns the model's own pipeline: one function of Pillow images, and one of prompts if it reads text.
"""

import json
import string
from functools import partial

import open_clip
import timm
import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from timm.layers import SwiGLUPacked
from torch import nn
from torchvision import transforms

IMAGENET = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
OPENAI = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
LETTERS = string.ascii_lowercase
LOGIT_SCALE = 40.0


def stirred(model):
    """Give scales and biases values that count: new ones are 0, 1 or 1e-5, which would hide a skipped key."""
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
        if name == "logit_scale":
            parameter.data = torch.tensor(LOGIT_SCALE).log()
    return model.eval()


def pixels(images, statistics, size=224, interpolation="bicubic", resized=None):
    resize = transforms.Resize(resized or size, transforms.InterpolationMode(interpolation))
    steps = [resize, transforms.CenterCrop(size), transforms.ToTensor(), transforms.Normalize(*statistics)]
    return torch.stack([transforms.Compose(steps)(image) for image in images])


def word_pieces(folder):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    (folder / "vocab.txt").write_text("\n".join(words))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    return partial(tokenizer, max_length=256, padding="max_length", truncation=True, return_tensors="pt")


def keep(folder, depth):
    text = {"vocab_size": 64, "num_hidden_layers": depth or 12}
    model = nn.Module()
    model.visual = timm.create_model("vit_large_patch16_224", init_values=1e-5, num_classes=0, depth=depth)
    model.visual_head = nn.Sequential(nn.Linear(1024, 768), nn.GELU(), nn.Linear(768, 768))
    model.text, model.logit_scale = transformers.BertModel(transformers.BertConfig(**text)), nn.Parameter()
    state = {key.replace(".gamma", ".weight"): value for key, value in stirred(model).state_dict().items()}
    save_file(state, folder / "model.safetensors")
    config = {"model_type": "keep", "auto_map": {"AutoConfig": "modeling_keep.KEEPConfig"}}
    (folder / "config.json").write_text(json.dumps(config | {"projection_dim": 768, "text_config": text}))
    tokenize = word_pieces(folder)
    return (
        lambda images: model.visual_head(model.visual(pixels(images, IMAGENET))),
        lambda prompts: model.text(**tokenize(prompts)).pooler_output,
    )


def conch(folder, depth):
    model, visual, pool = nn.Module(), nn.Module(), nn.Module()
    pool.query, pool.ln_q, pool.ln_k = nn.Parameter(torch.randn(1, 512)), nn.LayerNorm(512), nn.LayerNorm(768)
    pool.attn = nn.MultiheadAttention(512, 8, kdim=768, vdim=768, batch_first=True)
    visual.trunk = timm.create_model("vit_base_patch16_224", img_size=448, num_classes=0, depth=depth)
    visual.attn_pool_contrast, visual.ln_contrast, visual.ln_caption = pool, nn.LayerNorm(512), nn.LayerNorm(768)
    visual.proj_contrast = nn.Parameter(torch.randn(512, 512) / 28)
    model.visual, model.text_decoder, model.logit_scale = visual, nn.Linear(2, 2), nn.Parameter()
    model.text = open_clip.transformer.TextTransformer(
        127, 32007, 768, 12, depth or 12, output_dim=512, embed_cls=True, correct_cls_mask=False
    )
    torch.save(stirred(model).state_dict(), folder / "pytorch_model.bin")
    words = {word: index for index, word in enumerate(["<pad>", "<start_of_text>", "<end_of_text>", " ", *LETTERS])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(words, []))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<start_of_text> $A <end_of_text>", special_tokens=[("<start_of_text>", 1), ("<end_of_text>", 2)]
    )
    tokenizer.save(str(folder / "conch_byte_level_bpe_uncased.json"))

    def encode_images(images):
        tokens = pool.ln_k(visual.trunk.forward_features(pixels(images, OPENAI, 448)))
        pooled, _ = pool.attn(pool.ln_q(pool.query).expand(len(images), 1, -1), tokens, tokens)
        return visual.ln_contrast(pooled[:, 0]) @ visual.proj_contrast

    def ids(prompt):
        return [1, *map(words.get, prompt.lower()[:125]), 2, *[0] * 127][:127]

    return encode_images, lambda prompts: model.text(torch.tensor(list(map(ids, prompts))))


def save_open_clip(folder, model, config):
    torch.save(stirred(model).state_dict(), folder / "open_clip_pytorch_model.bin")
    whole = {"model_cfg": config, "preprocess_cfg": dict(zip(("mean", "std"), OPENAI, strict=True))}
    (folder / "open_clip_config.json").write_text(json.dumps(whole))
    return lambda images: model.encode_image(pixels(images, OPENAI))


def quiltnet(folder, depth, *, architecture):
    config = open_clip.get_model_config(architecture)
    config["vision_cfg"]["layers"] = config["text_cfg"]["layers"] = depth or 12
    model = open_clip.CLIP(**config)
    return save_open_clip(folder, model, config), lambda prompts: model.encode_text(open_clip.tokenize(prompts))


def biomedclip(folder, depth):
    transformers.BertConfig(num_hidden_layers=depth or 12).save_pretrained(folder / "second")
    vision = {"timm_model_name": "vit_base_patch16_224", "timm_pool": "", "timm_proj": "linear", "image_size": 224}
    vision |= {"timm_model_kwargs": {"depth": depth}}
    text = {"hf_proj_type": "mlp", "hf_pooler_type": "cls_last_hidden_state_pooler", "context_length": 256}
    local = {"hf_model_name": str(folder / "second"), "hf_model_pretrained": False}
    model = open_clip.CustomTextCLIP(512, vision, text | local)
    model.text.transformer.embeddings.register_buffer("position_ids", torch.arange(512)[None])
    text |= dict.fromkeys(("hf_model_name", "hf_tokenizer_name"), "/a repository that is out of reach")
    tokenize = word_pieces(folder)
    return (
        save_open_clip(folder, model, {"embed_dim": 512, "vision_cfg": vision, "text_cfg": text}),
        lambda prompts: model.encode_text(tokenize(prompts).input_ids),
    )


def plip(folder, depth):
    layers = {"num_hidden_layers": depth or 12}
    config = transformers.CLIPConfig(text_config=layers | {"eos_token_id": 2}, vision_config=layers)
    model = stirred(transformers.CLIPModel(config))
    config.save_pretrained(folder)
    old = {f"{tower}_model.embeddings.position_ids": torch.arange(50)[None] for tower in ("text", "vision")}
    torch.save(model.state_dict() | old, folder / "pytorch_model.bin")
    bpe = open_clip.SimpleTokenizer()
    names = {"<start_of_text>": "<|startoftext|>", "<end_of_text>": "<|endoftext|>"}
    (folder / "vocab.json").write_text(json.dumps({names.get(word, word): i for word, i in bpe.encoder.items()}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, bpe.bpe_ranks)]), "utf-8")
    return (
        lambda images: model.get_image_features(pixels(images, OPENAI)).pooler_output,
        lambda prompts: model.get_text_features(bpe(prompts)).pooler_output,
    )


def vit(folder, depth, *, statistics=IMAGENET, interpolation="bilinear", **options):
    options |= {"img_size": 224, "init_values": 1e-5, "num_classes": 0} | ({"depth": depth} if depth else {})
    model = stirred(timm.create_model(dynamic_img_size=True, **options))
    torch.save(model.state_dict(), folder / "pytorch_model.bin")

    def encode_images(images):
        out = model(pixels(images, statistics, interpolation=interpolation))
        return torch.cat([out[:, 0], out[:, 5:].mean(1)], -1) if out.ndim == 3 else out

    return encode_images, None


def dinov2(folder, depth, *, width, resized=256):
    layers = depth or (24 if width == 1024 else 12)
    config = transformers.Dinov2Config(hidden_size=width, num_attention_heads=width // 64, num_hidden_layers=layers)
    config.update({"image_size": 518, "patch_size": 14} if resized else {"image_size": 224, "patch_size": 16})
    model = stirred(transformers.Dinov2Model(config))
    model.save_pretrained(folder)
    return lambda images: model(pixels(images, IMAGENET, resized=resized)).last_hidden_state[:, 0], None


UNI2 = {"embed_dim": 1536, "num_heads": 24, "mlp_ratio": 2.66667 * 2, "reg_tokens": 8, "no_embed_class": True}
VIRCHOW2 = {"mlp_ratio": 5.3375, "reg_tokens": 4, "global_pool": "", "interpolation": "bicubic"}
WRITERS = {
    "keep": keep,
    "conch": conch,
    "quiltnet-b-32": partial(quiltnet, architecture="ViT-B-32"),
    "quiltnet-b-16": partial(quiltnet, architecture="ViT-B-16"),
    "biomedclip": biomedclip,
    "plip": plip,
    "uni": partial(vit, model_name="vit_large_patch16_224"),
    "uni2-h": lambda folder, depth: vit(folder, depth or 24, model_name="vit_giant_patch14_224", **UNI2, **SWIGLU),
    "virchow2": partial(vit, model_name="vit_huge_patch14_224", **VIRCHOW2, **SWIGLU),
    "h-optimus-0": partial(vit, model_name="vit_giant_patch14_reg4_dinov2", statistics=H_OPTIMUS, global_pool="token"),
    "phikon-v2": partial(dinov2, width=1024, resized=None),
    "dinov2-small": partial(dinov2, width=384),
    "dinov2-base": partial(dinov2, width=768),
    "dinov2-large": partial(dinov2, width=1024),
}
