"""What a run leaves in a project, as QuPath's own classes read it back."""

import json
from dataclasses import replace

import numpy as np
import openslide
import pytest
import shapely

import zsmil_core as zsmil
from qupath_plugin import Project
from tests import reference
from tests.qupath.helpers import editing, groovy, load, look, project_files
from zsmil_core.cohort.selection import select_tiles

pytestmark = pytest.mark.usefixtures("qupath")
IDS = {1: "tumor_01", 2: "normal 02 é", 3: "bounds_03", 4: "unlabelled_04"}


def comparable(tiles):
    def one(tile):
        properties = tile["properties"]
        values = {name: pytest.approx(value, rel=1e-4) for name, value in properties["measurements"].items()}
        shown = properties["objectType"], properties["color"], properties["metadata"]
        return shapely.geometry.shape(tile["geometry"]).bounds, shown, values

    return sorted(map(one, tiles), key=lambda found: found[0])


def test_two_runs_leave_one_heatmap_and_clear_leaves_none(qupath, run, zsmil_cli, project):
    before = look(qupath, project)
    assert [len(image.users) for image in before.values()] == [16, 1, 2, 0]
    assert "File > Reload data" in run()
    run("--method", "zs-mil")
    rows = reference.predictions(project / "zsmil")
    for number, image in look(qupath, project).items():
        assert (image.users, image.rest) == (before[number].users, before[number].rest)
        assert comparable(image.tiles) == comparable(reference.heatmap(project / "zsmil", IDS[number]))
        row, prefix = rows[IDS[number]], "zsmil: normal vs tumor: "
        calls = {"call": row["prediction"], "p normal": row["p_normal"], "p tumor": row["p_tumor"]}
        calls["head"] = row["head"].removeprefix("head-")
        calls |= {"review": row["review_reason"]} if row["needs_review"] == "true" else {}
        assert image.metadata == before[number].metadata | {prefix + key: value for key, value in calls.items()}
        summary = json.loads((project / "data" / str(number) / "summary.json").read_text())
        assert summary["hierarchy"]["nObjects"] == 1 + len(image.users) + len(image.tiles)

    untouched = project_files(project)
    assert "saved head is kept" in run("--method", "zs-mil")  # so nothing that we wrote was read back as a label
    assert project_files(project) == untouched

    zsmil_cli("install-script", project)
    assert "Removed 4 heatmaps" in zsmil_cli("clear", project)
    assert look(qupath, project) == before
    assert not (project / "scripts" / "zsmil.groovy").exists()


def test_the_file_imports_as_the_same_tiles(qupath, run, project):
    run()
    imported = qupath.io.readObjects(qupath.path(project / "zsmil" / "heatmaps" / "bounds_03.geojson"))
    assert comparable(json.loads(str(qupath.gson.toJson(tile))) for tile in imported) == comparable(
        look(qupath, project)[3].tiles
    )


def test_another_tasks_calls_stay_and_a_failed_image_keeps_no_old_result(qupath, run, project, samples):
    run()
    (samples / "slides" / "unlabelled_04.svs").unlink()
    run("--task", "nsclc", "--map", "tumor=LUAD", "--map", "normal=LUSC", status=1)
    run(status=1)
    seen = look(qupath, project)
    assert {"zsmil: nsclc: call", "zsmil: normal vs tumor: call"} < set(seen[1].metadata)
    assert set(seen[4].metadata) == {"zsmil: nsclc: error", "zsmil: normal vs tumor: error"}
    assert [len(image.tiles) for image in seen.values()] == [35, 36, 36, 0]  # Ignore* takes one tile of the first


def test_only_the_chosen_images_are_written(run, project):
    before = project_files(project)
    run("--only", "Case 2 (renamed)")
    changed = {path for path, state in project_files(project).items() if before.get(path) != state}
    assert changed == {
        project / "project.qpproj",
        *(project / "data" / "2" / f for f in ("data.qpdata", "summary.json")),
    }


def test_the_users_objects_inside_our_tiles_outlive_them(qupath, run, zsmil_cli, project):
    before = look(qupath, project)[1]
    run()
    opened = load(qupath, project)
    entry = opened.getImageList()[0]
    data = entry.readImageData()
    tile = next(
        t for t in data.getHierarchy().getTileObjects() if t.getMeasurementList().containsKey("zsmil: attention")
    )
    tile.addChildObject(next(iter(data.getHierarchy().getCellObjects())))
    entry.saveImageData(data)
    zsmil_cli("clear", project)
    assert {key: value[0] for key, value in look(qupath, project)[1].users.items()} == {
        key: value[0] for key, value in before.users.items()
    }


def test_in_every_view_the_marker_selects_its_pixels_and_its_tile_lands_on_it(qupath, samples, encoder, tmp_path):
    """The marker is 16 px wide. At 16 µm/px it counts as tissue, and is exactly one tile of 16 px."""
    folder, before = samples / "project-transformed", look(qupath, samples / "project-transformed")
    (tmp_path / "sizes.csv").write_text("slide_id,mpp\n" + "".join(f"zsmil-entry-{n},16\n" for n in range(1, 8)))
    project = Project(folder)
    cohort = zsmil.read_cohort(project.cohort(), labels=tmp_path / "sizes.csv")
    summary = zsmil.run(cohort, task="nsclc", encoder=encoder, mpp=16, tile_size=16, sinks=[project])
    assert (len(summary.results), summary.failures) == (7, ())
    for entry, (number, image) in zip(summary.entries, look(qupath, folder).items(), strict=True):
        (marker,) = entry.regions
        outlined = zsmil.plan(
            replace(cohort, entries=(replace(entry, regions=(replace(marker, names=("LUAD",)),)),)), task="nsclc"
        )
        bag = zsmil.read_bag(summary.out / "features" / f"{entry.id}.h5")
        ((_, rows),) = select_tiles(outlined.entries[0], bag).outlines
        (corner,) = bag.coords[rows].tolist()
        red, green, blue = (
            np.asarray(reference.tile(openslide.OpenSlide(entry.source.path), corner, 16, 16)).reshape(-1, 3).T
        )
        assert green.min() > 180 > 110 > max(red.max(), blue.max())

        drawn = shapely.geometry.shape(json.loads(next(iter(before[number].users.values()))[0])["geometry"])
        assert sum(shapely.geometry.shape(tile["geometry"]).equals(drawn) for tile in image.tiles) == 1


def test_a_project_from_a_newer_qupath_is_only_read(run, project):
    path = project / "project.qpproj"
    path.write_text(
        path.read_text(encoding="utf-8").replace('"version": "0.6.0"', '"version": "9.0.0"'), encoding="utf-8"
    )
    before = project_files(project)
    assert "It is from QuPath 9.0.0" in run()
    assert project_files(project) == before


def test_keys_that_we_do_not_know_stay_in_the_project_file(run, project):
    with editing(project) as images:
        images[0]["fromTheFuture"] = {"a": [1.5, "é"]}
    run()
    with editing(project) as images:
        assert (images[0]["fromTheFuture"], images[0]["tags"]) == ({"a": [1.5, "é"]}, ["reviewed"])


def test_the_demo_makes_a_project_and_doctor_finds_qupath(qupath, zsmil_cli, tmp_path, monkeypatch):
    assert "project.qpproj in QuPath" in zsmil_cli("demo", "--out", tmp_path / "demo")
    seen = look(qupath, tmp_path / "demo" / "qupath-project")
    assert len(seen) == 12
    assert all(image.tiles and "zsmil: nsclc: call" in image.metadata for image in seen.values())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert f"paquo finds {qupath.version}" in zsmil_cli("doctor")


def test_a_run_without_heatmaps_removes_only_the_heatmap_that_it_outdates(qupath, run, project):
    run()
    run("--task", "rcc", "--method", "zero-shot", "--heatmaps", "none")
    run("--heatmaps", "none")
    assert all(image.tiles for image in look(qupath, project).values())
    printed = run("--heatmaps", "none", "--method", "zs-mil", "--only", "tumor_01")
    assert "earlier head stay on 3 images" in printed
    assert [bool(image.tiles) for image in look(qupath, project).values()] == [False, True, True, True]


def test_classified_tma_cores_are_outlines(qupath, run, project):
    code = """
        def data = entry.readImageData()
        def cores = [500, 1200].collect { qupath.lib.objects.PathObjects.createTMACoreObject(it, 700, 400, false) }
        cores[0].pathClass = qupath.lib.objects.classes.PathClass.fromString('normal')
        data.hierarchy.setTMAGrid(qupath.lib.objects.hierarchy.DefaultTMAGrid.create(cores, 2))
        entry.saveImageData(data)
    """
    groovy(qupath, code, entry=load(qupath, project).getImageList()[3])
    assert "normal: 1 labelled slide, 2 outlines" in run("--dry-run")
    assert "unlabelled_04" in run("--dry-run", "--no-qupath")
