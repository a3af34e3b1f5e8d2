import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import zsmil_core as zsmil
from qupath_plugin import Project
from qupath_plugin.image_data import ImageData
from qupath_plugin.project_file import read_project
from tests import reference
from tests.qupath import writer
from tests.qupath.helpers import add_annotation, editing, look, project_files

pytestmark = pytest.mark.usefixtures("qupath")


def stop_a_writer(project, out, how, after):
    command = [sys.executable, "-m", writer.__name__, project, out]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "writing\n"
        time.sleep(after)
        how(process)
        return process.stdout.read()


def assert_whole(qupath, project, before):
    for number, image in look(qupath, project, tiles=False).items():
        assert image.users == before[number].users
        assert before[number].metadata.items() <= image.metadata.items()
        assert len(image.tiles) == writer.TILES


def test_kills_while_writing(qupath, project, tmp_path):
    """ZSMIL_TEST_KILLS=50 gives the long version."""
    before, moments = look(qupath, project), random.Random(0)
    for _ in range(int(os.environ.get("ZSMIL_TEST_KILLS", "4"))):
        stop_a_writer(project, tmp_path, subprocess.Popen.kill, moments.uniform(0, 0.6))
        assert_whole(qupath, project, before)


@pytest.mark.skipif(os.name == "nt", reason="Ctrl-C cannot be sent to one process on Windows")
def test_ctrl_c_reaches_python_and_leaves_nothing_behind(qupath, project, tmp_path):
    before = look(qupath, project)
    assert stop_a_writer(project, tmp_path, lambda p: p.send_signal(signal.SIGINT), 0.2) == "stopped cleanly\n"
    assert_whole(qupath, project, before)
    assert not list(project.rglob(".*"))


@pytest.mark.parametrize("damage", ["cut", "cut, with a backup", "only a backup", "an unknown class"])
def test_damaged_data_is_refused_and_left_as_it_is(run, zsmil_cli, project, damage):
    path = project / "data" / "3" / "data.qpdata"
    content = path.read_bytes()
    if "backup" in damage:
        path.rename(path.with_name("data.qpdata.bkp"))
    if "cut" in damage:
        path.write_bytes(content[: len(content) // 2])
    if damage == "an unknown class":
        path.write_bytes(content.replace(b"PathAnnotationObject", b"PathAnnotationFuture"))
    before = project_files(path.parent)
    run(status=1)
    zsmil_cli("clear", project, status=1)
    error = reference.predictions(project / "zsmil")["bounds_03"]["error"]
    assert str(path) in error
    assert ("Copy data.qpdata.bkp over it" in error) == ("backup" in damage)
    assert project_files(path.parent) == before


def test_a_qupath_whose_errors_cannot_be_heard_writes_nothing(project, encoder, tmp_path):
    path = project / "data" / "3" / "data.qpdata"
    path.write_bytes(path.read_bytes().replace(b"PathAnnotationObject", b"PathAnnotationFuture"))
    (tmp_path / "silent.xml").write_text("<configuration/>")
    silent = {"JAVA_TOOL_OPTIONS": f"-Dlogback.configurationFile={(tmp_path / 'silent.xml').as_uri()}"}
    command = [Path(sys.executable).with_name("zsmil"), "run", project, "--encoder", encoder]
    before, done = project_files(project), subprocess.run(command, env=os.environ | silent, capture_output=True)
    assert project_files(project) == before
    assert b"does not log its errors" in done.stdout + done.stderr


def test_edits_made_during_a_run_are_kept(qupath, project, encoder):
    def edit_once(event):
        if getattr(event, "stage", None) == "Predicting" and event.done == 0:
            add_annotation(qupath, project, 1, (5, 5, 50, 50), "Drawn meanwhile")
            with editing(project) as images:
                images[0]["metadata"]["note"] = "typed meanwhile"
                images[1]["serverBuilder"]["metadata"]["pixelCalibration"]["pixelWidth"]["value"] = 0.501
                del images[3]
            shutil.rmtree(project / "data" / "4")

    opened = Project(project)
    summary = zsmil.run(zsmil.read_cohort(opened.cohort()), encoder=encoder, sinks=[opened], on_event=edit_once)
    seen = look(qupath, project)
    assert any("Drawn meanwhile" in text for text, _ in seen[1].users.values())
    assert seen[1].metadata["note"] == "typed meanwhile"
    assert [bool(image.tiles) for image in seen.values()] == [True, False, True]
    assert [failure.slide_id for failure in summary.failures] == ["normal 02 é", "unlabelled_04"]
    assert not (project / "data" / "4").exists()


def test_a_save_between_our_reading_and_our_replacing_is_kept(qupath, project):
    calls = []

    def edit(data):
        if not calls:
            add_annotation(qupath, project, 2, (5, 5, 50, 50), "Drawn meanwhile")
        calls.append(data.getHierarchy().getAnnotationObjects().size())
        return True

    ImageData(project, read_project(project / "project.qpproj").images[1]).change(qupath, edit)
    assert calls == [1, 2]
    assert len(look(qupath, project)[2].users) == 2
