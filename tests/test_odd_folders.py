"""Folders as labs have them: no slide is dropped in silence."""

import shutil
import sys
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from PIL import Image

import zsmil_core as zsmil
from tests import making, reference
from tests.test_cohort import ids, touch
from zsmil_core.cohort.folders import check_ids
from zsmil_core.shared.entries import Entry, Slide
from zsmil_core.shared.files import is_url


def test_a_working_folder_hides_its_results_and_none_of_its_slides(encoder, tmp_path):
    folder = tmp_path / "all" / "batch"
    folder.mkdir(parents=True)
    Image.fromarray(making.scene(768, 512)).save(folder / "a.png")
    zsmil.run(zsmil.read_cohort(folder, slide_mpp=0.5), task="nsclc", encoder=encoder, out=folder)
    shutil.copyfile(folder / "a.png", folder / "b.JPG")
    assert ids(folder) == ids(folder.parent) == ["a", "b"]
    for name in ("a.png", "b.JPG"):
        (folder / name).unlink()
    assert ids(folder) == ["a"]


def test_whatever_may_be_a_slide_is_named(tmp_path):
    touch(tmp_path, "a.svs", "k.svs.gz", "dcm/DCM_0", "a.png", "notes.txt", "P1/DICOM/1.dcm", "P1/DICOM/2.dcm")
    said = " ".join(notice.text for notice in zsmil.read_cohort(tmp_path).notices)
    assert all(name in said for name in ("k.svs.gz", "DCM_0", "a.png"))
    assert "notes.txt" not in said
    assert ids(tmp_path) == ["P1", "a"]
    (tmp_path / "batch2").symlink_to(tmp_path / "unmounted")
    with pytest.raises(zsmil.RefusedError, match="leads nowhere"):
        ids(tmp_path)


def test_where_folders_are_patients_a_files_name_is_none(tmp_path):
    touch(tmp_path / "slides", "1/x.svs", "2/y.svs", "3/1.svs")
    (tmp_path / "sheet.csv").write_text("patient,label\n1,A\n2,B\n")
    entries = zsmil.read_cohort(tmp_path / "slides", labels=tmp_path / "sheet.csv").entries
    assert {entry.id: entry.label for entry in entries} == {"x": "A", "y": "B", "1": None}


def test_slides_out_of_reach_cost_no_trained_head(zsmil_cli, slides, encoder, tmp_path):
    (links := tmp_path / "links").mkdir()
    for path in slides.iterdir():
        (links / path.name).symlink_to(path)
    command = "run", links, "--labels", tmp_path / "labels.csv", "--task", "nsclc", "--encoder", encoder
    zsmil_cli(*command)
    head = (tmp_path / "links-zsmil" / "head.safetensors").read_bytes()
    slides.rename(tmp_path / "unmounted")
    printed = zsmil_cli(*command, status=1)
    assert "cannot be reached" in printed
    assert "do not match" not in printed
    assert (tmp_path / "links-zsmil" / "head.safetensors").read_bytes() == head


@pytest.mark.skipif(sys.platform == "win32", reason="no file can have this name")
def test_a_line_break_in_a_name_makes_no_second_row(zsmil_cli, tmp_path):
    bags, _, _, *text = making.write_cohort(tmp_path, 1)
    (bags / "s000-0.h5").rename(bags / "a\rbé.h5")
    zsmil_cli("run", bags, *text)
    assert list(reference.predictions(tmp_path / "bags-zsmil")) == ["a\rbé"]


@pytest.mark.parametrize("option", ["--out", "--labels"])
def test_an_address_is_never_taken_for_a_local_path(zsmil_cli, slides, tmp_path, monkeypatch, option):
    monkeypatch.chdir(tmp_path)
    assert "SECRET" not in zsmil_cli("encode", slides, option, "s3://key:SECRET@lab/out", status=2)
    assert not (tmp_path / "s3:").exists()


def test_a_windows_path_is_no_address():
    assert not any(map(is_url, [r"C:\x", "c:/x", "C://x", r"\\server\share", r"\\?\C:\x"]))
    assert all(map(is_url, ["s3://lab/x", PurePosixPath("gs://lab/x"), PureWindowsPath("s3://lab/x")]))


def test_a_drives_wastebasket_holds_no_slides(tmp_path):
    assert ids(touch(tmp_path, "a.svs", "$RECYCLE.BIN/S-1-5/$R4K.svs", "$Recycle.Bin/b.svs", ".Trashes/c.svs")) == ["a"]


@pytest.mark.parametrize("name", ["a:b", r"..\a", "aux", "COM1.2"])
def test_on_windows_an_object_whose_name_no_file_can_have_is_refused(monkeypatch, name):
    fit, unfit = ([Entry(one, Slide(Path(one)))] for one in ("auxiliary 1.2", name))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        check_ids(fit)
        with pytest.raises(zsmil.RefusedError, match="Windows"):
            check_ids(unfit)
