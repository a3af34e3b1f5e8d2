import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from cli.main import app
from qupath_plugin.java import NoQuPathError, start_qupath
from tests import making

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def _own_assets_cache(tmp_path_factory):
    os.environ["HF_ASSETS_CACHE"] = str(tmp_path_factory.mktemp("assets"))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the public test data is not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def shared_tool(shared):
    def call(name, *arguments):
        command = [sys.executable, "-B", shared / "tools" / name, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True)

    return call


@pytest.fixture(scope="session")
def lung_encoder(shared_tool, tmp_path_factory):
    from huggingface_hub import hf_hub_download

    try:
        for model in ("timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"):
            hf_hub_download(model, "config.json")
    except OSError:
        pytest.skip("the model hub cannot be reached")
    folder = tmp_path_factory.mktemp("lung-encoder")
    shared_tool("lung_encoder.py", folder)
    return f"local-dir:{folder}"


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return making.write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def qupath():
    try:
        return start_qupath()
    except NoQuPathError as error:
        pytest.skip(str(error))


@pytest.fixture
def zsmil_cli():
    """Run a command, check its exit status, and return all that it printed."""

    def call(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return call


@pytest.fixture
def slides(tmp_path):
    """Four small slides, and a sheet that labels two."""
    for seed, name in enumerate("abcd"):
        making.write_svs(tmp_path / "slides" / f"{name}.svs", making.scene(768, 512, seed))
    (tmp_path / "labels.csv").write_text("slide_id,case_id,label\na,P1,LUAD\nb,P2,LUSC\n")
    return tmp_path / "slides"
