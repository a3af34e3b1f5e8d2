"""The installed script's logic, run headless in QuPath's own Groovy."""

import shutil
import time

import psutil
import pytest

from tests import reference
from tests.qupath.helpers import editing, groovy, look, project_files

OPEN_PROJECT = """
def file = new File(folder, 'project.qpproj')
def project = qupath.lib.projects.ProjectIO.loadProject(file, java.awt.image.BufferedImage)
def loader = new GroovyClassLoader()
loader.parseClass(new File(folder, 'scripts/zsmil.groovy'))
def program = evaluate(new File(folder, 'scripts/zsmil.groovy').readLines().last().find(/'.*'/))
def Bridge = loader.loadClass('ZsmilBridge')
def entry = project.imageList[3]
def viewed = entry.readImageData()
def bridge = Bridge.newInstance(program, project, { [null, viewed] })
def lines = []
bridge.onLine = { lines << it }
"""


@pytest.fixture
def script(qupath, zsmil_cli, project, encoder):
    """Run Groovy with `bridge` on the project, whose fourth image is open in a viewer."""
    zsmil_cli("install-script", project)

    return lambda code: groovy(qupath, OPEN_PROJECT + code, folder=str(project), encoder=encoder)


def test_running_on_all_uses_unsaved_outlines_and_leaves_the_open_image_to_the_user(qupath, script, project):
    before = look(qupath, project)
    lines, tiles, changed, saved = script("""
        viewed.hierarchy.addObject(qupath.lib.objects.PathObjects.createAnnotationObject(
            qupath.lib.roi.ROIs.createRectangleROI(500, 500, 600, 600, null),
            qupath.lib.objects.classes.PathClass.fromString('Healthy tissue')))
        2.times { bridge.run(Bridge.options('', encoder, "--map \\"Healthy tissue=normal\\" --seed $it"), null) }
        [lines.join('\\n'), viewed.hierarchy.tileObjects.size(), viewed.changed, entry.hasImageData()]
    """)
    assert "normal: 1 labelled slide, 2 outlines" in str(lines)
    assert "tiles/s" in str(lines)
    assert (tiles, changed, saved) == (36, True, False)
    seen, rows = look(qupath, project), list(reference.predictions(project / "zsmil").values())
    assert [len(image.tiles) for image in seen.values()] == [35, 36, 36, 0]
    assert [image.users for image in seen.values()] == [image.users for image in before.values()]
    assert [image.metadata["zsmil: normal vs tumor: p tumor"] for image in seen.values()] == [
        r["p_tumor"] for r in rows
    ]


def test_running_on_one_image(qupath, script, project):
    script("bridge.run(Bridge.options('', encoder, ''), project.imageList[1])")
    assert [len(image.tiles) for image in look(qupath, project).values()] == [0, 36, 0, 0]


def test_loading_results_made_without_qupath_and_removing_them(qupath, script, run, project):
    before = look(qupath, project)
    run("--no-qupath")
    damaged = project / "data" / "3" / "data.qpdata"
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:-100])
    _, note = script("bridge.load(bridge.out)")
    assert "bounds_03.scn: its data.qpdata is damaged" in str(note)
    assert damaged.read_bytes() == whole[:-100]
    damaged.write_bytes(whole)
    assert [len(image.tiles) for image in look(qupath, project).values()] == [36, 36, 0, 0]
    script("bridge.removeHeatmaps(project.imageList)")
    assert [(i.users, i.tiles) for i in look(qupath, project).values()] == [(i.users, []) for i in before.values()]


def test_a_refusal_is_shown_and_loads_nothing(qupath, script, run, project):
    run("--no-qupath")
    message = script("try { bridge.run(['--task', 'rcc'], null) } catch (IOException error) { error.message }")
    assert "not among the classes" in str(message)
    assert not any(image.tiles for image in look(qupath, project).values())


def test_cancel_stops_zsmil_and_changes_no_image(script, project):
    before = project_files(project / "data" / "1")
    outcome = script("""
        bridge.onLine = { if (it.startsWith('Encoding')) Thread.start { bridge.cancel() } }
        try { bridge.run(['--encoder', encoder], null) }
        catch (java.util.concurrent.CancellationException e) { 'cancelled' }
    """)
    assert outcome == "cancelled"
    assert project_files(project / "data" / "1") == before
    time.sleep(0.5)
    assert not [
        child for child in psutil.Process().children(recursive=True) if str(project) in " ".join(child.cmdline())
    ]


def test_a_windows_path_reaches_groovy_as_it_is(qupath, zsmil_cli, project, monkeypatch):
    program = r"C:\users\u0041\Zoë O'Neil\\𠮷$x\tools\zsmil.exe"
    monkeypatch.setattr(shutil, "which", lambda *_, **__: program)
    zsmil_cli("install-script", project)
    call = (project / "scripts" / "zsmil.groovy").read_text("utf-8").splitlines()[-1]
    code = "def window = [show: { path, log -> path }]\n" + call.replace("ZsmilWindow", "window")
    assert str(groovy(qupath, code)) == program


def test_a_script_of_the_users_is_not_replaced(zsmil_cli, project):
    (project / "scripts").mkdir()
    (project / "scripts" / "zsmil.groovy").write_text("mine")
    zsmil_cli("install-script", project, status=2)
    assert (project / "scripts" / "zsmil.groovy").read_text() == "mine"


def test_results_load_under_masked_names_but_not_onto_a_changed_image(qupath, script, run, project):
    run("--no-qupath", "--heatmaps", "none")
    with editing(project) as images:
        images[0]["serverBuilder"]["uri"] = images[3]["serverBuilder"]["uri"]
        images[1]["serverBuilder"]["metadata"]["pixelCalibration"]["pixelWidth"]["value"] = 1.0
    assert str(script("project.setMaskImageNames(true); bridge.load(bridge.out)")[0]).startswith("2 of 4")
    called = ["zsmil: normal vs tumor: call" in image.metadata for image in look(qupath, project).values()]
    assert called == [False, False, True, True]


def test_a_project_that_was_closed_meanwhile_is_not_written(script, run, project):
    run("--no-qupath")
    before = project_files(project)
    code = "bridge.isStillOpen = { false }; try { bridge.load(bridge.out) } catch (IOException error) { error.message }"
    assert "closed meanwhile" in str(script(code))
    assert project_files(project) == before


def test_data_with_a_class_that_this_qupath_lacks_is_left_as_it_is(script, run, project):
    run("--no-qupath")
    path = project / "data" / "3" / "data.qpdata"
    path.write_bytes(path.read_bytes().replace(b"PathAnnotationObject", b"PathAnnotationFuture"))
    before = project_files(path.parent)
    notes = script("bridge.load(bridge.out)")
    assert project_files(path.parent) == before
    assert "bounds_03.scn: its data.qpdata is damaged" in str(notes[1])
