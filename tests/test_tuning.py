"""The tuned tower gives the untuned one's features, with less work."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor

import open_clip
import pytest
import timm
import torch
import transformers
from torch import nn
from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir
from torch.utils.flop_counter import FlopCounterMode

from tests import making, published
from tests.test_encoders import needs
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.class_token import trim_last_block
from zsmil_core.encoders.cpu_kernels import CpuKernels
from zsmil_core.encoders.cpu_threads import CpuThreads
from zsmil_core.encoders.devices import fast_dtype
from zsmil_core.encoders.fusing import cublas_gelu, fuse_gelu
from zsmil_core.encoders.loaders.conch import _Visual
from zsmil_core.encoders.loaders.pretrained import Output
from zsmil_core.encoders.runner import Runner

CPU = torch.device("cpu")
SMALL = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2, "image_size": 64, "patch_size": 16}


def vit(**options):
    return timm.models.VisionTransformer(64, 16, num_classes=0, embed_dim=32, depth=2, num_heads=2, **options)


def clip(quick_gelu=False, **options):
    config = {"image_size": 64, "patch_size": 16, "width": 32, "head_width": 16, "layers": 2} | options
    return open_clip.model._build_vision_tower(16, config, quick_gelu)


def dinov2():
    return Output(transformers.Dinov2Model(transformers.Dinov2Config(**SMALL)), "pooler_output")


def plip():
    return Output(transformers.CLIPVisionModelWithProjection(transformers.CLIPVisionConfig(**SMALL)), "image_embeds")


def conch():
    tower = _Visual(vit())
    nn.init.normal_(tower.proj_contrast)
    return tower


POOL_THE_CLASS_TOKEN = {
    "timm": vit,
    "timm under a head": lambda: nn.Sequential(vit(init_values=0.5), nn.Linear(32, 8)),
    "timm with registers": lambda: vit(reg_tokens=4, qk_norm=True, **published.SWIGLU),
    "open_clip": clip,
    "open_clip with QuickGELU": lambda: clip(quick_gelu=True),
    "open_clip's custom block": lambda: clip(scale_attn=True, qk_norm=True),
    "open_clip around timm": lambda: clip(timm_model_name="test_vit", timm_pool="", image_size=160),
    "dinov2": dinov2,
    "plip": plip,
}
OTHERS = {
    "conch": conch,
    "timm's mean": lambda: vit(global_pool="avg"),
    "timm's attention pool": lambda: vit(global_pool="map"),
    "timm's tokens": lambda: vit(global_pool=""),
    "timm's other block": lambda: vit(block_fn=timm.models.vision_transformer.ResPostBlock),
    "open_clip's mean": lambda: clip(pool_type="avg"),
    "open_clip's attention pool": lambda: clip(attentional_pool=True),
}
TOWERS = POOL_THE_CLASS_TOKEN | OTHERS


def pair(name, change, dtype=torch.float32):
    torch.manual_seed(0)
    plain = published.stirred(TOWERS[name]()).requires_grad_(False)
    tuned = copy.deepcopy(plain).to(dtype)
    change(tuned)
    side = 160 if "around" in name else 64
    return plain, tuned, torch.randn(3, 3, side, side)


def counted(tower, images):
    with FlopCounterMode(display=False) as counter:
        return tower(images), counter.get_total_flops()


@pytest.mark.parametrize("name", TOWERS)
def test_the_last_block_is_trimmed_only_where_features_stay_the_same(name):
    plain, tuned, images = pair(name, trim_last_block)
    (expected, before), (features, after) = counted(plain, images), counted(tuned, images)
    torch.testing.assert_close(features, expected)
    assert (after < before) == (name in POOL_THE_CLASS_TOKEN)


needs_bfloat16 = pytest.mark.skipif(fast_dtype(CPU) != torch.bfloat16, reason="this CPU has no bfloat16")


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.bfloat16, marks=needs_bfloat16)])
@pytest.mark.parametrize("name", TOWERS)
def test_the_cpus_kernels_change_only_the_rounding(name, dtype):
    plain, tuned, images = pair(name, fuse_gelu, dtype)
    features = CpuThreads(64).map(tuned, images.to(dtype)).float()
    assert torch.cosine_similarity(features, plain(images), -1).min() > 0.9995
    if dtype == torch.float32:
        torch.testing.assert_close(features, plain(images), atol=1e-4, rtol=1e-4)
    if name in ("timm", "open_clip"):
        assert not any(isinstance(layer, nn.GELU) for layer in tuned.modules())


def test_linear_layers_of_any_form_stay_right():
    rows, weight, bias = torch.randn(3, 8), torch.randn(4, 8), torch.randn(8)
    for arguments in (rows, weight, bias[::2]), (rows, weight[0]), (rows.double(), weight.double()), (rows[0], weight):
        with CpuKernels():
            ours = nn.functional.linear(*arguments)
        torch.testing.assert_close(ours, nn.functional.linear(*arguments))


@needs_bfloat16
@pytest.mark.parametrize(
    "options", [{}, {"scale": 0.3}, {"is_causal": True}, {"attn_mask": torch.ones(9, 9).bool().triu()}], ids=str
)
def test_attention_in_bfloat16_bears_large_scores_and_keeps_its_options(options):
    query, key, value = torch.randn(3, 2, 4, 9, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    key = key + 20  # DINOv2's scores reach several hundred in this way
    with CpuKernels():
        ours = nn.functional.scaled_dot_product_attention(query, key, value, **options)
    exact = nn.functional.scaled_dot_product_attention(query.double(), key.double(), value.double(), **options)
    assert (ours - exact).abs().mean() < 0.01


@pytest.mark.parametrize("device", list(map(needs, ["cpu", "cuda"])))
def test_cublas_gelu_is_a_linear_layer_and_a_gelu(device):
    torch.manual_seed(0)
    layer, tokens = nn.Linear(32, 64).requires_grad_(False), torch.randn(3, 5, 32)
    ours = cublas_gelu(*(one.to(device, torch.float16) for one in (tokens, layer.weight, layer.bias)))
    torch.testing.assert_close(ours.float().cpu(), nn.functional.gelu(layer(tokens)), atol=0.005, rtol=0)


@pytest.mark.parametrize("count", [1, 3, 37])
def test_each_core_works_alone_and_the_rest_of_the_program_keeps_its_threads(count):
    before, images = torch.get_num_threads(), torch.arange(count)
    assert CpuThreads(224).map(lambda part: part * torch.get_num_threads(), images).tolist() == images.tolist()
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def test_a_gpus_batches_come_in_few_sizes(encoder):
    tiles, sizes = torch.randint(255, (37, 3, 64, 64), dtype=torch.uint8), []
    runner = Runner(find_encoder(encoder), 64, CPU, print)
    wanted = runner.encode(tiles)
    runner._threads, runner.batch_size = None, 32
    runner._tower.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    assert torch.cosine_similarity(runner.encode(tiles), wanted).min() > 0.9999
    assert sizes == [32, 8]


@pytest.mark.parametrize("is_chosen", [False, True])
def test_compiled_code_is_kept_with_the_models_unless_a_folder_is_chosen(tmp_path, monkeypatch, is_chosen):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "chosen") if is_chosen else default_cache_dir())
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    runner = Runner(find_encoder(making.write_model(tmp_path / "model")), 256, CPU, print)
    runner.encode(torch.zeros(1, 3, 64, 64, dtype=torch.uint8))
    runner.compile()
    assert cache_dir().startswith(f"{tmp_path}{os.sep}{'chosen' if is_chosen else 'assets'}")
