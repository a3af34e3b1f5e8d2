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
    (tmp_path / "all-labels.csv").write_text("slide_id,label\na,LUAD\nb,LUSC\nc,LUAD\nd,LUSC\n")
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


def test_links_lead_to_pages_and_headings_that_exist():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if heading else [""]
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                page,
                heading,
            )
