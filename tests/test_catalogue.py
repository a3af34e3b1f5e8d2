"""Every row of the catalogue keeps one contract. ZSMIL_TEST_DEPTH=0 tests them with all their layers."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import open_clip
import pytest
import timm
import torch
import transformers
import typer
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize
from typer.testing import CliRunner

import zsmil_core as zsmil
from cli import listings
from tests import making, published, reference
from zsmil_core.encoders import catalogue, runner
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.rows import ROWS
from zsmil_core.encoders.runner import Runner
from zsmil_core.mil.task import BUILT_IN, load_task

CPU = torch.device("cpu")
DEPTH = int(os.environ.get("ZSMIL_TEST_DEPTH", "1")) or None
IMAGES = [Image.fromarray(making.scene(256, 256, seed)) for seed in range(2)]
TILES = torch.from_numpy(np.stack(IMAGES)).permute(0, 3, 1, 2)
PROMPTS = ["Lung adenocarcinoma", "fat", "a prompt too long for any model " * 20]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Write a row's model into `tmp_path`, and give the catalogue's rows as few layers as it has."""

    def shallow(recipe):
        text = {key: DEPTH if "layers" in key else value for key, value in recipe.text.items()}
        return replace(recipe, image={**recipe.image, "depth": DEPTH}, text=text) if DEPTH else recipe

    monkeypatch.setattr(catalogue, "ROWS", [replace(row, recipe=shallow(row.recipe)) for row in ROWS])
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    torch.manual_seed(0)
    with torch.no_grad():
        yield lambda name: published.WRITERS[name](tmp_path, DEPTH)
    shutil.rmtree(tmp_path)


def change_weights(folder, change):
    (file,) = [*folder.glob("*.bin"), *folder.glob("*.safetensors")]
    load, save = (torch.load, torch.save) if file.suffix == ".bin" else (load_file, save_file)
    state = load(file)
    change(state)
    file.unlink()
    save(state, file)


def in_float32(encoder, tiles=TILES):
    encoding = Runner(encoder, 256, CPU, print)
    return normalize(encoder.image_tower()(encoding.normalise(encoding.fit(tiles))))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_contract(row, publish, tmp_path, capfd):
    their_images, their_text = publish(row.name)
    capfd.readouterr()
    encoder = find_encoder(row.name.upper(), tmp_path)
    assert (encoder.embedding.encoder, encoder.embedding.weights) == (row.name, str(tmp_path))

    notices = []
    encoding, tower = Runner(encoder, 256, CPU, notices.append), encoder.image_tower()
    tiles = encoding.fit(TILES)
    exact, tuned = normalize(tower(encoding.normalise(tiles))), encoding.encode(tiles)
    assert tuned.shape == (2, row.dim)
    assert torch.allclose(tuned.norm(dim=1), torch.ones(2))
    assert torch.allclose(exact, normalize(their_images(IMAGES)), atol=5e-4)
    assert torch.allclose(exact[1:], normalize(tower(encoding.normalise(tiles[1:]))), atol=1e-5)
    assert (exact * tuned).sum(1).min() > 0.995
    assert not notices

    assert catalogue.has_text(row.name) == bool(their_text)
    if their_text:
        text = normalize(torch.from_numpy(encoder.encode_text(PROMPTS)))
        assert text.shape == (3, row.dim)
        assert torch.allclose(text, normalize(their_text(PROMPTS)), atol=1e-5)
        assert torch.allclose(text[1:2], normalize(torch.from_numpy(encoder.encode_text(PROMPTS[1:2]))), atol=1e-5)
        assert encoder.logit_scale() == pytest.approx(published.LOGIT_SCALE)
    else:
        for call in (lambda: encoder.encode_text(PROMPTS), encoder.logit_scale, encoder.projection):
            with pytest.raises(zsmil.RefusedError, match="no text tower"):
                call()
    assert capfd.readouterr() == ("", "")

    def drop_each_towers_norms(state):
        for key in [key for key in state if key.endswith(("norm1.bias", "ln_1.bias", "LayerNorm.bias"))]:
            del state[key]

    del encoding, tower, their_images
    change_weights(tmp_path, drop_each_towers_norms)
    broken = find_encoder(row.name, tmp_path)
    assert broken.embedding != encoder.embedding
    for call in [broken.image_tower, *([lambda: broken.encode_text(PROMPTS)] if their_text else [])]:
        with pytest.raises(zsmil.RefusedError, match=r"(lacks|Missing key).*\.bias"):
            call()


def test_conch_is_projected_by_its_own_matrix_and_needs_its_vocabulary_only_for_prompts(publish, tmp_path, monkeypatch):
    publish("conch")
    encoder, images = find_encoder("conch_v1", tmp_path / "pytorch_model.bin"), torch.randn(1, 3, 448, 448)
    wanted = encoder.encode_text(PROMPTS)
    installed = tmp_path / "site" / "conch" / "open_clip_custom" / "tokenizers"
    installed.mkdir(parents=True)
    shutil.move(tmp_path / "conch_byte_level_bpe_uncased.json", installed)

    encoder = find_encoder(encoder.embedding.encoder, encoder.embedding.weights)
    tower, unprojected = encoder.image_tower(), []
    tower.ln_contrast.register_forward_hook(lambda module, inputs, output: unprojected.append(output.numpy()))
    assert np.allclose(tower(images), unprojected[0] @ encoder.projection(), atol=1e-4)
    with pytest.raises(zsmil.RefusedError, match="pip install --no-deps"):
        encoder.encode_text(PROMPTS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert np.array_equal(encoder.encode_text(PROMPTS), wanted)


@pytest.mark.parametrize(
    ("vision", "is_linear"),
    [
        ({"patch_size": 16, "width": 32, "head_width": 16, "layers": 1}, True),
        ({"timm_model_name": "test_resnet", "timm_proj": "linear"}, True),
        ({"timm_model_name": "test_resnet", "timm_proj": "linear", "timm_proj_bias": True}, False),
        ({"timm_model_name": "test_resnet", "timm_proj": "mlp"}, False),
    ],
)
def test_an_open_clip_models_projection(tmp_path, vision, is_linear):
    name = making.write_model(tmp_path, vision_cfg=vision | {"image_size": 64})
    if not is_linear:
        with pytest.raises(zsmil.RefusedError, match="no linear projection"):
            find_encoder(name).projection()
        return
    visual, images = open_clip.create_model(name).visual.eval().requires_grad_(False), torch.randn(2, 3, 64, 64)
    wanted = visual(images)
    visual.proj, visual.head = None, torch.nn.Identity()
    assert np.allclose(visual(images).numpy() @ find_encoder(name).projection(), wanted, atol=1e-5)


def test_images_need_no_text_tower(tmp_path):
    name = making.write_model(tmp_path)
    wanted = in_float32(find_encoder(name))
    change_weights(tmp_path, lambda state: [state.pop(key) for key in list(state) if not key.startswith("visual.")])
    assert torch.equal(in_float32(find_encoder(name)), wanted)


def test_finding_imports_no_torch_and_reads_large_weights_once(publish, tmp_path):
    publish("uni")
    script = (
        "import sys; from zsmil_core.encoders.catalogue import find_encoder\n"
        "sys.addaudithook(lambda event, on: event == 'open' and str(on[0]).endswith('.bin') and print('read'))\n"
        "print(find_encoder('uni', sys.argv[1]).embedding.fingerprint); assert 'torch' not in sys.modules"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", script, tmp_path]).split() for _ in range(2))
    assert first == [b"read", *second]


def from_the_hub(name):
    try:
        return find_encoder(name)
    except zsmil.RefusedError:
        pytest.skip("the model hub cannot be reached")


def timms_pipeline():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    return lambda image: model(timm.data.create_transform(**timm.data.resolve_model_data_config(model))(image)[None])


def metas_pipeline():
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    return lambda image: model(**processor(images=image, return_tensors="pt")).last_hidden_state[:, 0]


@pytest.mark.parametrize(
    ("name", "pipeline"), [("timm:resnet18.a1_in1k", timms_pipeline), ("dinov2-small", metas_pipeline)]
)
@torch.no_grad()
def test_real_weights_give_what_their_publishers_pipeline_gives(name, pipeline, tmp_path):
    encoder, theirs = from_the_hub(name), pipeline()
    assert torch.allclose(in_float32(encoder), normalize(torch.cat(list(map(theirs, IMAGES)))), atol=2e-3)

    pixels = making.scene(3072, 512)
    making.write_svs(tmp_path / "slides" / "a.svs", pixels, compression=None, tile=(256, 256))
    zsmil.encode(zsmil.read_cohort(tmp_path / "slides"), encoder=name, out=tmp_path / "out", device="cpu", workers=1)
    bag = zsmil.read_bag(tmp_path / "out" / "features" / "a.h5")
    wanted = torch.cat([theirs(Image.fromarray(pixels[y : y + 256, x : x + 256])) for x, y in bag.coords])
    cosines = bag.features @ normalize(wanted).numpy().T
    assert cosines.diagonal().min() > 0.99
    assert (cosines.argmax(1) == np.arange(24)).all()


def test_a_timm_model_from_a_bare_file_is_loaded_strictly(tmp_path):
    model = published.stirred(timm.create_model("test_resnet.r160_in1k")).requires_grad_(False)
    torch.save({"state_dict": {f"module.{k}": v for k, v in model.state_dict().items()}}, tmp_path / "mine.bin")
    encoder, images = find_encoder("timm:test_resnet", tmp_path / "mine.bin"), torch.randn(2, 3, 160, 160)
    assert encoder.embedding.encoder == "timm:test_resnet.r160_in1k"
    assert torch.allclose(encoder.image_tower()(images), model.forward_head(model.forward_features(images), True))
    change_weights(tmp_path, lambda saved: saved["state_dict"].pop("module.bn1.bias"))
    with pytest.raises(zsmil.RefusedError, match=r"bn1\.bias"):
        find_encoder("timm:test_resnet", tmp_path).image_tower()


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("conch_v15", None, "is not known. Give one of keep, conch"),
        ("timm:resnet19", None, "not a pretrained model of timm"),
        ("uni", "absent.bin", "does not exist"),
        ("keep", "a.bin", "needs config.json in"),
        ("uni", ".", r"several files of weights \(a.bin, b.pt\)"),
        ("conch", "a.bin", "cannot be loaded from .*a.bin"),
    ],
)
def test_bad_names_and_weights_are_refused(publish, tmp_path, name, weights, message):
    for file in ("a.bin", "b.pt"):
        (tmp_path / file).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(zsmil.RefusedError, match=message):
        find_encoder(name, weights and tmp_path / weights).image_tower()


def test_other_tools_names():
    known = {
        "conch": ["CONCH", "conch_v1", "conch_vision", "mahmood-conch", "hf-hub:MahmoodLab/conch"],
        "uni": ["uni_v1", "timm:hf-hub:MahmoodLab/uni"],
        "uni2-h": ["uni2", "uni_v2"],
        "h-optimus-0": ["hoptimus0", "h_optimus_0"],
        "phikon-v2": ["phikon_v2", "phikonv2"],
        "quiltnet-b-32": ["quiltnet-b32", "wisdomik/QuiltNet-B-32"],
        "hf-hub:Lab/Model": ["hf-hub:Lab/Model"],
        "timm:uni": ["timm:uni"],
        None: ["conch_v15", "conch1_5", "hf-hub:", "phikon", "virchow", "hoptimus1", "resnet50_trunc", ""],
    }
    assert {name: list(map(catalogue.canonical_name, spellings)) for name, spellings in known.items()} == {
        name: [name] * len(spellings) for name, spellings in known.items()
    }
    names = "conch_v1", "conch_v15", "keep", "local-dir:x", "hf-hub:MahmoodLab/UNI", "timm:resnet18"
    assert list(filter(catalogue.has_text, names)) == ["conch_v1", "keep", "local-dir:x"]
    assert list(filter(catalogue.hides_projection, names)) == ["conch_v1"]


def test_a_slide_that_overflows_late_is_encoded_again_in_float32(tmp_path, monkeypatch):
    # Only red far above the first slide's passes float16's 65,504 in the first layer.
    name = making.write_model(tmp_path / "model", preprocess={"mean": [0.55, 0.5, 0.5], "std": [1, 1, 1]})
    change_weights(tmp_path / "model", lambda state: state["visual.conv1.weight"][0, 0].fill_(1000))
    violet = making.scene(768, 512) - np.uint8([60, 0, 0])
    for slide, pixels in {"a": violet, "b": making.glass(768, 512, (0, 0, 768, 512))}.items():
        making.write_svs(tmp_path / "slides" / f"{slide}.svs", pixels)
    monkeypatch.setattr(runner, "fast_dtype", lambda device: torch.float16)
    events, cohort = [], zsmil.read_cohort(tmp_path / "slides")
    zsmil.encode(cohort, encoder=name, out=tmp_path / "out", device="cpu", on_event=events.append)
    notices = [getattr(event, "text", "") for event in events]
    assert "Encoding in float32: half precision overflowed on 1 slide." in notices
    for slide in "ab":
        bag = zsmil.read_bag(tmp_path / "out" / "features" / f"{slide}.h5")
        model = open_clip.create_model_from_pretrained(name)
        wanted = reference.features(tmp_path / "slides" / f"{slide}.svs", bag.coords, 256, *model)
        assert (bag.features * wanted).sum(1).min() > 0.999


def test_every_built_in_task_is_listed_and_prints_as_a_file_that_loads(tmp_path):
    app = typer.Typer()
    app.command()(listings.tasks)
    listing = CliRunner().invoke(app, []).stdout
    for name in (path.stem for path in BUILT_IN.glob("*.yaml")):
        (tmp_path / f"{name}.yaml").write_text(CliRunner().invoke(app, [name.upper()]).stdout)
        assert load_task(tmp_path / f"{name}.yaml") == load_task(name)
        assert f"\n{name} " in f"\n{listing}"
    unknown = CliRunner().invoke(app, ["skin"])
    assert (unknown.exit_code, unknown.stdout) == (2, "")
    assert "glioma, lymph-node" in unknown.stderr
