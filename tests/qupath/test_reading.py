"""Reading a project, which needs no QuPath."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import zsmil_core as zsmil
from qupath_plugin import Project
from tests import making, reference
from tests.qupath.helpers import editing, groovy, project_files


def entries(project, slides=None, **options):
    return zsmil.read_cohort(Project(project, slides=slides, use_qupath=False).cohort(), **options).entries


def test_labels_patients_sites_and_the_users_pixel_size(project):
    with editing(project) as images:
        images[0]["metadata"] |= {"Site": "05", "zsmil: nsclc: call": "LUAD"}
    assert [(e.id, e.label, e.patient, e.site, e.source.mpp) for e in entries(project)] == [
        ("tumor_01", "tumor", "P01", "05", (0.5, 0.5)),
        ("normal 02 é", "normal", "P02", None, (0.5, 0.5)),  # the file says 0.25
        ("bounds_03", "tumor", "P03", None, (0.5, 0.5)),
        ("unlabelled_04", None, None, None, (0.5, 0.5)),
    ]
    assert [e.label for e in entries(project, label_column="split", where="label=tumor")] == ["train", None]
    with pytest.raises(zsmil.RefusedError, match="has only"):
        entries(project, label_column="zsmil: nsclc: call")


def test_a_sheet_adds_to_the_metadata_but_may_not_contradict_it(project, tmp_path):
    (tmp_path / "a.csv").write_text("image,label\nCase 2 (renamed),Normal\nunlabelled_04.svs,tumor\n")
    assert [e.label for e in entries(project, labels=tmp_path / "a.csv")] == ["tumor", "Normal", "tumor", "tumor"]
    (tmp_path / "a.csv").write_text("image,label\ntumor_01,normal\n")
    with pytest.raises(zsmil.RefusedError, match="in its metadata"):
        entries(project, labels=tmp_path / "a.csv")


def test_moved_slides_are_found_and_never_guessed(project, samples, tmp_path):
    far = shutil.move(samples / "slides", tmp_path / "far" / "away")
    with pytest.raises(zsmil.RefusedError, match="--slides DIR"):
        entries(project)
    assert entries(project, slides=tmp_path / "far")[0].source.path == Path(far) / "tumor_01.svs"
    shutil.copytree(far, project / "images")
    assert entries(project)[0].source.path == project / "images" / "tumor_01.svs"
    shutil.copytree(far, project / "more")
    with pytest.raises(zsmil.RefusedError, match="could be any of"):
        entries(project)


@pytest.mark.parametrize("folder", ["/D:/My%20scans", "/" + "x" * 300], ids=["a drive", "an error"])
def test_a_place_on_another_machine_is_passed_over(project, samples, folder):
    with editing(project) as images:
        images[0]["serverBuilder"]["uri"] = f"file:{folder}/slides/tumor_01.svs"
    assert entries(project)[0].source.path == samples / "slides" / "tumor_01.svs"


def test_one_found_file_does_not_stand_for_two_lost_ones(project, samples):
    with editing(project) as images:
        images[3]["serverBuilder"]["uri"] = "file:/data/other/tumor_01.svs"
    found = entries(project, slides=samples / "slides")
    assert ["would stand for both" in (entry.fault or "") for entry in found] == [True, False, False, True]


def test_a_published_windows_project_with_a_file_used_twice(samples):
    folder = samples / "public" / "metadata-qupath"
    (folder / "kontrol15.01.25_14_6_134952.svs").touch()
    found = entries(folder)
    assert len({entry.id.casefold() for entry in found}) == 107
    assert {entry.source.path.parent for entry in found if not entry.fault} == {folder}


def test_images_that_cannot_be_mapped_fail_by_name(run, project):
    with editing(project) as images:
        images[2]["serverBuilder"] = {"builderType": "affine", "builder": images[2]["serverBuilder"]}
        images[3]["serverBuilder"]["metadata"]["width"] = 999
    run("--no-qupath", status=1)
    rows = reference.predictions(project / "zsmil")
    assert rows["bounds_03"]["error"].startswith("bounds_03.scn: zsmil cannot map QuPath's 'affine'")
    assert "999 × 1536 px, but the file is 2048 × 1536" in rows["unlabelled_04"]["error"]
    assert rows["tumor_01"]["prediction"]


def test_bio_formats_series_of_one_file(run, project, samples):
    with tifffile.TiffWriter(samples / "slides" / "two.ome.tif") as file:
        file.write(making.glass(1024, 512, (0, 0, 512, 256)), tile=(128, 128))
        file.write(making.glass(768, 1024, (256, 512, 256, 512)), tile=(128, 128))
    with editing(project) as images:
        for series, (image, size) in enumerate(zip(images[2:], [(1024, 512), (768, 1024)], strict=True)):
            image["imageName"] = "the same name"
            image["serverBuilder"]["metadata"] |= {"width": size[0], "height": size[1]}
            image["serverBuilder"] |= {
                "providerClassName": "qupath.lib.images.servers.bioformats.BioFormatsServerBuilder",
                "uri": "file:/data/slides/two.ome.tif",
                "args": ["--series", str(series)],
            }
    run("--no-qupath")
    for name, corners in {"two (image 3)": [[0, 0], [256, 0]], "two (image 4)": [[256, 512], [256, 768]]}.items():
        tiles = reference.heatmap(project / "zsmil", name)
        assert np.array_equal([tile["geometry"]["coordinates"][0][0] for tile in tiles], corners)


@pytest.mark.parametrize("rotation", ["NONE", "90", "180"])
def test_oblong_pixels_give_the_features_of_the_file_alone(qupath, project, samples, encoder, tmp_path, rotation):
    path = samples / "slides" / "oblong.tif"
    sizes = {"resolution": (20_000, 40_000), "resolutionunit": "centimeter"}
    tifffile.imwrite(path, making.scene(768, 1024), tile=(256, 256), metadata=None, **sizes)
    code = f"""
        import qupath.lib.images.servers.*
        def server = new qupath.lib.images.servers.openslide.OpenslideServerBuilder().buildServer(new URI(uri))
        def turned = new TransformedServerBuilder(server).rotate(RotatedImageServer.Rotation.ROTATE_{rotation}).build()
        gson.toJson(turned.builder, ImageServerBuilder.ServerBuilder)
    """
    with editing(project) as images:
        builder = json.loads(str(groovy(qupath, code, uri=path.as_uri(), gson=qupath.gson)))
        images[:] = [images[3] | {"serverBuilder": builder}]
    cohort = zsmil.read_cohort(Project(project, use_qupath=False).cohort())
    assert zsmil.encode(cohort, encoder=encoder, out=tmp_path / "out").encoded == 1
    assert zsmil.read_bag(tmp_path / "out" / "features" / "oblong.h5").origin.scan.aspect == 0.5
    assert zsmil.encode(zsmil.read_cohort(path), out=tmp_path / "out").reused == 1


def test_a_dry_run_tells_all_and_writes_nothing(zsmil_cli, project, samples, tmp_path):
    (tmp_path / "exports").mkdir()
    shutil.copyfile(samples / "geojson" / "tumor_01.zip", tmp_path / "exports" / "tumor_01.zip")
    before = reference.files_under(project)
    classes = "--class", "tumor=carcinoma", "--class", "normal=healthy tissue"
    printed = zsmil_cli("run", project, "--no-qupath", "--annotations", tmp_path / "exports", *classes, "--dry-run")
    assert "tumor: 2 labelled slides, 3 outlines. Described as: carcinoma." in printed
    assert "Background: 1 × Stroma, 1 × Necrosis" in printed
    assert "1 × Immune cells (points and lines have no area), on tumor_01.svs" in printed
    assert "1 × Normal (cannot be read without QuPath" in printed
    assert reference.files_under(project) == before
    assert not (project / "zsmil").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the locale decide how Java spells paths")
def test_a_path_beyond_ascii_opens_in_the_c_locale(qupath, project):
    command = [Path(sys.executable).with_name("zsmil"), "run", project, "--dry-run"]
    done = subprocess.run(command, env=os.environ | {"LC_ALL": "C"}, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "Background: 1 × Stroma, 1 × Necrosis" in done.stderr


def test_on_a_machine_without_qupath(project, encoder, tmp_path):
    def call(*arguments):
        command = [Path(sys.executable).with_name("zsmil"), *arguments]
        absent = {"PAQUO_QUPATH_DIR": str(tmp_path), "HF_HUB_OFFLINE": "1", "PYTHONIOENCODING": "utf-8"}
        return subprocess.run(command, env=os.environ | absent, capture_output=True, encoding="utf-8")

    before, done = project_files(project), call("run", project, "--encoder", encoder)
    assert done.returncode == 0
    assert "Warning: Not used: 4 × Tumor (cannot be read without QuPath" in done.stderr
    assert "The project was not changed" in done.stdout
    assert project_files(project) == before
    assert len(list((project / "zsmil" / "heatmaps").iterdir())) == 4
    assert "qupath.github.io" in call("doctor").stdout
    assert call("clear", project).returncode == 2

    with editing(project) as images:
        for image in images:
            image["metadata"] = {}
    done = call("run", project, "--task", "nsclc")
    assert done.returncode == 2
    assert "None of the classified annotations" in done.stderr


def test_an_export_that_lacks_saved_annotations_is_reported(run, tmp_path):
    (tmp_path / "exports").mkdir()
    (tmp_path / "exports" / "bounds_03.geojson").write_text("[]")
    printed = run("--no-qupath", "--annotations", tmp_path / "exports", "--dry-run")
    assert "1 × Tumor (saved in the project, but not in the image's export), on bounds_03.scn" in printed


def test_a_name_that_looks_like_a_number_in_the_project_is_still_the_name(project, tmp_path):
    with editing(project) as images:
        images[3]["imageName"] = "Image 1"
    (tmp_path / "a.csv").write_text("image,label\nImage 1,normal\n")
    assert [entry.label for entry in entries(project, labels=tmp_path / "a.csv")] == [
        "tumor",
        "normal",
        "tumor",
        "normal",
    ]


def test_linear_algebra_has_its_stack_while_java_runs(qupath):
    matrix = np.random.default_rng(0).random((768, 768))
    assert np.allclose(np.linalg.inv(matrix) @ matrix, np.eye(768), atol=1e-6)
