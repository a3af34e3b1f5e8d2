import json
import os
import shutil
import subprocess
import sys

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import zsmil_core as zsmil
from tests import making, reference
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.devices import fast_dtype, pick_device
from zsmil_core.encoders.resampling import resample
from zsmil_core.encoders.runner import Runner

CPU = torch.device("cpu")
TILES = torch.from_numpy(np.stack([making.scene(64, 64, seed) for seed in range(5)])).permute(0, 3, 1, 2)


def needs(device):
    present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}[device]
    return pytest.param(device, marks=pytest.mark.skipif(not present, reason=f"there is no {device} device"))


@pytest.mark.parametrize("device", list(map(needs, ["cpu", "cuda", "mps"])))
def test_stored_features_equal_the_reference(tmp_path, device):
    own = {"mean": [0.7, 0.5, 0.6], "std": [0.2, 0.1, 0.3], "interpolation": "bilinear"}
    encoder = making.write_model(tmp_path / "model", preprocess=own)
    for mpp in (0.25, 0.2527, 0.35, 0.499, 0.5, 1.0):
        making.write_svs(tmp_path / "slides" / f"{mpp}.svs", making.scene(3000, 700), mpp)
    zsmil.encode(zsmil.read_cohort(tmp_path / "slides"), encoder=encoder, out=tmp_path / "out", device=device)
    model, transform = open_clip.create_model_from_pretrained(encoder)
    for path in (tmp_path / "slides").iterdir():
        bag = zsmil.read_bag(tmp_path / "out" / "features" / f"{path.stem}.h5")
        wanted = reference.features(path, bag.coords, round(128 / float(path.stem)), model, transform)
        cosines = bag.features @ wanted.T
        assert cosines.diagonal().min() > 0.999
        assert (cosines.argmax(1) == np.arange(len(wanted))).all()


def test_a_silent_configuration_gets_open_clips_own_preprocessing(encoder):
    theirs = open_clip.get_model_preprocess_cfg(open_clip.create_model(encoder))
    ours = find_encoder(encoder).embedding.preprocessing
    assert (ours.mean, ours.std, ours.interpolation) == (theirs["mean"], theirs["std"], theirs["interpolation"])


def test_normalisation_by_hand(tmp_path):
    name = making.write_model(tmp_path, preprocess={"mean": [0.2, 0.4, 0.6], "std": [0.5, 0.25, 0.1]})
    tiles = torch.tensor([255, 51, 102], dtype=torch.uint8).view(1, 3, 1, 1).expand(2, 3, 64, 64)
    images = Runner(find_encoder(name), 256, CPU, print).normalise(tiles)
    assert torch.allclose(images, torch.tensor([1.6, -0.8, -2.0]).view(1, 3, 1, 1), atol=1e-5)


@pytest.mark.parametrize(("span", "side"), [(253.5, 255), (400.25, 402)])
def test_sub_pixel_resizing_equals_pillows(span, side):
    pixels = np.random.default_rng(0).integers(80, 180, (5, side, side, 3), np.uint8)
    offsets = np.array([(0, 0), (0.5, 0), (0, 0.5), (0.25, 0.75), (0.5, 0.5)])
    for tile, (x, y), ours in zip(pixels, offsets, resample(torch.from_numpy(pixels), offsets, span, 256), strict=True):
        wanted = Image.fromarray(tile).resize((256, 256), Image.Resampling.BICUBIC, box=(x, y, x + span, y + span))
        assert np.abs(ours.numpy().astype(int) - np.asarray(wanted)).max() <= 1


def test_half_precision_is_dropped_when_it_disagrees(tmp_path):
    if fast_dtype(CPU) == torch.float32:
        pytest.skip("this CPU has no bfloat16")
    name = making.write_model(tmp_path)
    runner = Runner(find_encoder(name), 256, CPU, print)
    runner.encode(TILES)
    assert runner.dtype == torch.bfloat16

    weights = load_file(tmp_path / "open_clip_model.safetensors")
    weights["visual.ln_pre.bias"] += 2000  # cancels in later norms, but takes all of bfloat16's digits
    save_file(weights, tmp_path / "open_clip_model.safetensors")
    notices = []
    runner = Runner(find_encoder(name), 256, CPU, notices.append)
    features = runner.encode(TILES)
    assert "float32" in notices[0].text
    wanted = open_clip.create_model(name).eval().encode_image(runner.normalise(TILES), normalize=True)
    assert torch.allclose(features, wanted, atol=1e-3)


COMPILING = """
import sys, torch
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.devices import pick_device
from zsmil_core.encoders.runner import Runner
runner = Runner(find_encoder(sys.argv[1]), 256, pick_device(sys.argv[2]), print)
tiles = torch.randint(255, (5, 3, 64, 64), dtype=torch.uint8, device=runner.device)
plain = runner.encode(tiles)
runner.compile()
assert (plain * runner.encode(tiles)).sum(1).min() > 0.999
"""


@pytest.mark.parametrize("device", list(map(needs, ["cpu", "cuda"])))
@pytest.mark.parametrize("has_compiler", [True, False])
def test_compiled_or_not_the_features_are_the_same(encoder, tmp_path, device, has_compiler):
    if has_compiler and not shutil.which("g++"):
        pytest.skip("there is no compiler")
    changes = {} if has_compiler else dict.fromkeys(("CC", "CXX"), str(tmp_path / "none"))
    changes |= {} if has_compiler else {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", COMPILING, encoder, device]
    done = subprocess.run(command, env=os.environ | changes, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("runs uncompiled" in done.stdout) != has_compiler


def test_missing_weights_or_a_missing_key_are_refused(tmp_path):
    name, file = making.write_model(tmp_path), tmp_path / "open_clip_model.safetensors"
    weights = load_file(file)
    del weights["visual.ln_post.bias"]
    save_file(weights, file)
    with pytest.raises(zsmil.RefusedError, match=r"visual\.ln_post\.bias"):
        find_encoder(name).image_tower()
    file.unlink()
    with pytest.raises(zsmil.RefusedError, match="no weights"):
        find_encoder(name)


def test_the_embedding_follows_weights_activation_and_preprocessing_but_not_the_folder(tmp_path):
    def embedding(folder, **options):
        return find_encoder(making.write_model(tmp_path / folder, **options)).embedding

    first = embedding("a")
    assert embedding("moved") == first
    assert embedding("b", seed=1) != first
    assert embedding("c", quick_gelu=True) != first
    assert embedding("d", preprocess={"mean": [0.5] * 3}) != first


def test_a_hub_model_loads_from_the_hubs_cache(encoder, slides, tmp_path):
    cached, commit = tmp_path / "hub" / "models--lab--tiny", "a" * 40
    shutil.copytree(encoder.removeprefix("local-dir:"), cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    weights = cached / "snapshots" / commit / "open_clip_model.safetensors"
    torch.save(load_file(weights), weights.with_name("open_clip_pytorch_model.bin"))
    weights.unlink()

    def run(model):
        command = [sys.executable, "-c", "from cli.main import app; app()", "run", slides, "--task", "nsclc"]
        offline = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
        return subprocess.run([*command, "--encoder", model], env=os.environ | offline, capture_output=True, text=True)

    absent = run("hf-hub:lab/absent")
    assert absent.returncode == 2
    assert "--weights FOLDER" in absent.stderr
    assert run("hf-hub:lab/tiny").returncode == 0
    local = zsmil.run(zsmil.read_cohort(slides), task="nsclc", encoder=encoder, out=tmp_path / "local")
    assert (
        reference.predictions(tmp_path / "slides-zsmil")["a"]["p_LUAD"]
        == reference.predictions(local.out)["a"]["p_LUAD"]
    )


def test_a_captioning_model_gives_its_pooled_features(tmp_path):
    config = {
        "embed_dim": 16,
        "custom_text": True,
        "vision_cfg": {"image_size": 64, "patch_size": 16, "width": 32, "head_width": 16, "layers": 1}
        | {"attentional_pool": True, "attn_pooler_heads": 1, "output_tokens": True},
        "text_cfg": {"width": 16, "heads": 1, "layers": 1, "embed_cls": True, "output_tokens": True},
        "multimodal_cfg": {"width": 16, "heads": 1, "layers": 1},
    }
    model = open_clip.CoCa(**{key: value for key, value in config.items() if key != "custom_text"}).eval()
    torch.save(model.state_dict(), tmp_path / "open_clip_pytorch_model.bin")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    runner = Runner(find_encoder(f"local-dir:{tmp_path}"), 256, CPU, print)
    assert (runner.encode(TILES) * model.encode_image(runner.normalise(TILES)).detach()).sum(1).min() > 0.999


def test_an_absent_device_is_refused():
    with pytest.raises(zsmil.RefusedError, match="cuda:99 is not available"):
        pick_device("cuda:99")
