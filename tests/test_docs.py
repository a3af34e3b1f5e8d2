"""The manual's examples run."""

import re
import shutil
from pathlib import Path

import zsmil_core
from tests import making, reference

DOCS = Path(__file__).resolve().parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_python_examples(slides, encoder, tmp_path, monkeypatch, capsys):
    shutil.copytree(encoder.removeprefix("local-dir:"), tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("python.md", "python")[:-1]), {})
    assert re.search(r"^d LU(AD|SC) ", capsys.readouterr().out, re.MULTILINE)


def test_the_python_example_for_a_project(shared, encoder, tmp_path, monkeypatch):
    shutil.copytree(encoder.removeprefix("local-dir:"), tmp_path / "model")
    monkeypatch.chdir(making.writable_copy(shared / "data" / "qupath", tmp_path))
    exec(blocks("python.md", "python")[-1], {"zsmil": zsmil_core})
    assert len(reference.predictions(tmp_path / "project" / "zsmil")) == 4


def test_the_example_sheet_and_task(zsmil_cli, slides, encoder, tmp_path):
    sheet, task = tmp_path / "sheet.csv", tmp_path / "task.yaml"
    sheet.write_text(blocks("labels.md", "csv")[0])
    task.write_text(blocks("usage.md", "yaml")[0])
    zsmil_cli("run", slides, "--labels", sheet, "--task", task, "--encoder", encoder, "--out", tmp_path / "out")
    assert [row["label"] for row in reference.predictions(tmp_path / "out").values()] == ["LUAD", "LUSC", "", ""]
