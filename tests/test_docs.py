"""The manual's examples run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import zsmil_core
from cli.main import app
from tests import making, reference

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(texts):
    """Return the arguments of each zsmil command in these lines of shell. Brackets mark what may be left out."""
    found = re.findall(r"(?:^|&& )(?:\S*/)?zsmil ([^\n&>]+)", "\n".join(texts).replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(re.sub(r"[][]", "", line), comments=True) for line in found]


def test_every_command_is_one_that_the_command_line_takes():
    known, parsed = get_command(app).commands, 0
    for page in PAGES:
        in_text = re.findall(r"`(zsmil [^`]+)`", page.read_text(encoding="utf-8"))
        for name, *arguments in commands([*blocks(page, "sh"), *(" ".join(text.split()) for text in in_text)]):
            assert name in known, page
            if arguments:  # a name alone only refers to the command
                known[name].make_context(f"{page.name}: zsmil {name}", arguments)
                parsed += 1
    assert parsed > 40


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(app, ["demo", "--out", str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "the model is a toy" in result.output
    return out


def test_the_demo_calls_its_drawings(demo):
    unseen = {name: row["prediction"] for name, row in reference.predictions(demo).items() if not row["label"]}
    assert unseen == {f"toy-{number:02d}": "LUAD" if number % 2 else "LUSC" for number in range(5, 13)}
    assert len(list((demo / "heatmaps").iterdir())) == 12


def test_the_commands_that_need_no_other_model_run_on_the_demos_inputs(demo, zsmil_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for name in ("slides", "other-hospital"):
        shutil.copytree(demo / "demo-inputs" / "slides", name)
    # Stored features name their encoder, so no command turns to the default one.
    for name in (".", "slides-zsmil", "other-hospital-zsmil"):
        shutil.copytree(demo / "features", Path(name, "features"))
    truth = "".join(f"toy-{number:02d},{('LUSC', 'LUAD')[number % 2]}\n" for number in range(1, 11))
    for name in ("labels.csv", "theirs.csv"):
        Path(name).write_text(f"slide_id,label\n{truth}", encoding="utf-8")
    fewer = {"evaluate": ("--shots", 1, "--draws", 1, "--workers", 1)}  # there are only 12 slides
    ran = set()
    for name, *arguments in commands(block for page in PAGES for block in blocks(page, "sh")):
        needs_more = {"--encoder", "--prototypes", "--device", "--ray"} & set(arguments)
        if arguments and Path(arguments[0]).exists() and not needs_more:
            zsmil_cli(name, *arguments, *fewer.get(name, ()))
            ran.add(name)
    assert ran >= {"run", "encode", "predict", "evaluate", "export", "suggest", "search"}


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
    for page in PAGES:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if heading else [""]
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert heading in anchors, (page, heading)
