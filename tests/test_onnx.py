"""Exported heads against PyTorch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import zsmil_core as zsmil
from onnx_export import exporting
from onnx_export.runtime import OnnxHead
from tests import making, reference
from tests.test_docs import blocks


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"prototypes": None},
        {"method": "zero-shot"},
        {"top_k": 5},
        *({"aggregator": name} for name in ("bgap", "bgmp", "abmil", "transmil")),
    ],
    ids=str,
)
def test_every_head_agrees_at_every_size(design, tmp_path):
    bags, _, labels, _, text = making.write_cohort(tmp_path, 6, classes=("A", "B", "C"), signal=0.05)
    np.savez(text, **np.load(text), background=np.eye(16)[-2] + 0.3 * np.eye(16)[5:7], logit_scale=20)
    head = zsmil.train(zsmil.read_cohort(bags, labels=labels), **{"prototypes": text} | design).head
    exporting.export_head(head, tmp_path / "head.onnx")
    exported, rng = OnnxHead(tmp_path / "head.onnx"), np.random.default_rng(1)
    assert (exported.info, exported.id, exported.dim) == (head.info, head.id, 16)
    for tiles in (1, 2, 257, 10_000, 50_000):
        features = (7 * (np.eye(16)[-1] + rng.normal(0, 0.1, (tiles, 16)))).astype("f4")
        ours, theirs = head(features), exported(features)
        assert np.abs(theirs.probabilities - ours.probabilities).max() < 1e-4
        assert np.allclose(theirs.attention, ours.attention, rtol=0.01, atol=1e-3 / tiles)
        assert np.allclose(theirs.tile_scores, ours.tile_scores, rtol=0.01, atol=1e-3 / tiles)
    assert Path(zsmil.__file__).parent.as_posix().encode() not in (tmp_path / "head.onnx").read_bytes()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("deployed")
    for seed, name in enumerate("abcde"):
        making.write_svs(folder / "slides" / f"{name}.svs", making.scene(768, 512, seed))
    (folder / "labels.csv").write_text("slide_id,label\na,LUAD\nb,LUSC\nc,LUAD\nd,LUSC\n")
    zsmil.run(
        zsmil.read_cohort(folder / "slides", labels=folder / "labels.csv"), task="nsclc", encoder=encoder, out=folder
    )
    exporting.export_head(folder / "head.safetensors", folder / "head.onnx")
    return folder


def same_results(out, folder):
    def numbers(row):
        return {key: float(cell) if key.startswith("p_") else cell for key, cell in row.items()}

    for ours, theirs in zip(*(reference.predictions(one).values() for one in (out, folder)), strict=True):
        assert numbers(ours) == pytest.approx(numbers(theirs), abs=1e-4)
    for ours, theirs in zip(*(reference.heatmap(one, "e") for one in (out, folder)), strict=True):
        assert ours["geometry"] == theirs["geometry"]
        assert ours["properties"]["measurements"] == pytest.approx(theirs["properties"]["measurements"], abs=1e-3)


def test_features_are_predicted_alike_and_without_pytorch(folder, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from cli.main import app; app()"
    given = "features", "--labels", "labels.csv", "--head", "head.onnx", "--out", tmp_path
    subprocess.run([sys.executable, "-c", script, "predict", *given], cwd=folder, check=True)
    same_results(tmp_path, folder)


def test_slides_are_predicted_alike(zsmil_cli, folder, tmp_path):
    zsmil_cli("export", folder / "head.safetensors", "--out", head := tmp_path / "deep" / "h.onnx")
    zsmil_cli("predict", folder / "slides", "--labels", folder / "labels.csv", "--head", head, "--out", tmp_path)
    same_results(tmp_path, folder)


def test_the_manuals_example_needs_three_packages(folder):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'zsmil_core', 'onnx_export', 'onnx']))\n"
    script = blocked + blocks("deployment.md", "python")[0]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    wanted = float(reference.predictions(folder)["a"]["p_LUSC"])
    assert json.loads(printed.replace("'", '"'))["LUSC"] == pytest.approx(wanted, abs=1e-4)


def test_what_is_not_ours_or_does_not_match_is_refused(zsmil_cli, folder, tmp_path):
    def predict(source, head, *extra):
        return zsmil_cli("predict", source, "--head", head, "--out", tmp_path / "out", *extra, status=2)

    model = onnx.load(folder / "head.onnx")
    onnx.helper.set_model_props(
        model, {prop.key: prop.value for prop in model.metadata_props} | {"format_version": "2"}
    )
    onnx.save(model, tmp_path / "newer.onnx")
    onnx.helper.set_model_props(model, {})
    onnx.save(model, tmp_path / "other.onnx")
    (tmp_path / "cut.onnx").write_bytes((folder / "head.onnx").read_bytes()[:999])
    for name, reason in {"newer": "upgrade", "other": "did not export", "cut": "cut.onnx", "none": "none.onnx"}.items():
        assert reason in predict(folder / "features", tmp_path / f"{name}.onnx")
    zsmil_cli("encode", folder / "slides", "--encoder", making.write_model(tmp_path / "m", 1), "--out", tmp_path / "f")
    assert "must match" in predict(tmp_path / "f" / "features", folder / "head.onnx")
    if not torch.cuda.is_available():
        assert "--device cuda is not available" in predict(
            folder / "features", folder / "head.onnx", "--device", "cuda"
        )
    assert not (tmp_path / "out").exists()
    assert "ends in .onnx" in zsmil_cli(
        "export", folder / "head.safetensors", "--out", folder / "head.safetensors", status=2
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_gives_the_cpus_answers(folder):
    features = zsmil.read_bag(folder / "features" / "e.h5").features
    cpu, cuda = (OnnxHead(folder / "head.onnx", device=device) for device in ("cpu", "auto"))
    assert cuda.device == "cuda:0"
    assert np.allclose(cuda(features).probabilities, cpu(features).probabilities, atol=1e-4)


def test_a_graph_that_disagrees_is_not_kept(folder, tmp_path):
    head = zsmil.load_head(folder / "head.safetensors")
    forward = head.module.forward

    def wrong_on_export(features):
        probabilities, *others = forward(features)
        return (probabilities.flip(0) if torch.onnx.is_in_onnx_export() else probabilities), *others

    head.module.forward = wrong_on_export
    (tmp_path / "head.onnx").write_text("the one before")
    with pytest.raises(zsmil.RefusedError, match="differ from PyTorch"):
        exporting.export_head(head, tmp_path / "head.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the one before"]
