"""`zsmil suggest` and `zsmil search`."""

import json
from itertools import islice

import numpy as np
import open_clip
import pytest
import shapely
import torch
from typer.testing import CliRunner

import zsmil_core as zsmil
from cli.main import app
from tests import making
from tests.reference import rows
from zsmil_core.mil.next_labels import most_telling
from zsmil_core.mil.task import TEMPLATES


def ids(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def test_doubtful_slides_come_first_and_no_two_alike():
    kinds, rng = np.arange(60) // 10, np.random.default_rng(0)
    slides, doubt = np.eye(6)[kinds] + rng.normal(0, 0.01, (60, 6)), np.where(kinds < 4, 1.0, 0.0)
    order = list(islice(most_telling(slides, doubt, np.arange(60) == 0, np.arange(60)), 3))
    assert sorted(kinds[order]) == [1, 2, 3]
    one_a_patient = list(most_telling(slides, doubt, np.arange(60) == 0, np.arange(60) % 5))
    assert sorted(np.array(one_a_patient[:4]) % 5) == [1, 2, 3, 4]
    assert sorted(one_a_patient) == list(range(1, 60))


def test_suggestions_are_remembered_and_the_estimate_says_so(zsmil_cli, tmp_path):
    bags, _, sheet, *text = making.write_cohort(tmp_path, 60)
    truth, few, out = (
        {row["slide_id"]: row["label"] for row in rows(sheet)},
        tmp_path / "few.csv",
        tmp_path / "bags-zsmil",
    )

    def label(names):
        few.write_text("slide_id,label\n" + "".join(f"{name},{truth[name]}\n" for name in names))

    first = ids("suggest", bags, *text, "--count", 12)
    label(first)
    audit = ids("suggest", bags, *text, "--labels", few, "--random", 6)
    second = ids("suggest", bags, *text, "--labels", few)
    assert len({*first, *audit, *second}) == 12 + 6 + 8
    assert {row["slide_id"]: row["chosen"] for row in rows(out / "suggested.csv")} == dict.fromkeys(
        first + second, "suggested"
    ) | dict.fromkeys(audit, "random")
    assert not (out / "head.safetensors").exists()
    label(first + audit)
    printed = zsmil_cli("run", bags, *text, "--labels", few)
    assert "12 of them were suggested for being hard" in printed
    assert "drawn at random, it is right on" in printed
    assert "labelled already" in zsmil_cli("suggest", bags, *text, "--labels", sheet, status=2)


def test_what_a_user_wrote_among_the_suggestions_is_never_lost(zsmil_cli, tmp_path):
    bags, sheet = making.write_cohort(tmp_path, 4)[0], tmp_path / "bags-zsmil" / "suggested.csv"
    sheet.parent.mkdir()
    notes = "slide_id,chosen,note\ns000-0,suggested,one\ns000-0,suggested,two\n,,three\n,,four\n"
    for delimiter in ",;":
        sheet.write_text(notes.replace(",", delimiter))
        ids("suggest", bags)
        assert [row["note"] for row in rows(sheet) if row["note"]] == ["one", "two", "three", "four"]
    sheet.write_text(headless := notes.partition("\n")[2])
    assert "header" in zsmil_cli("suggest", bags, status=2)
    assert sheet.read_text() == headless


def test_suggest_needs_neither_labels_nor_a_task(tmp_path):
    bags = making.write_cohort(tmp_path, 30, classes=("A", "B", "C"), signal=2)[0]
    assert {int(name[1:4]) % 3 for name in ids("suggest", bags, "--count", 3)} == {0, 1, 2}


def test_suggested_images_are_marked_in_a_project_and_nothing_else_changes(shared, encoder, tmp_path):
    project = making.writable_copy(shared / "data" / "qupath", tmp_path) / "project" / "project.qpproj"

    def images():
        return json.loads(project.read_bytes())["images"]

    before, command = images(), ("suggest", project, "--encoder", encoder, "--out", tmp_path / "out")
    for image in before:
        image.pop("metadata", None)
    project.write_text(json.dumps(json.loads(project.read_bytes()) | {"images": before}))
    ids(*command, "--count", 1, "--no-qupath")
    assert images() == before
    CliRunner().invoke(app, list(map(str, (*command, "--count", 3))))
    ids(*command, "--count", 1)
    after = images()
    [mark] = [mark for image in after if (mark := image.pop("metadata", None))]
    assert mark["zsmil: label next"].startswith("01: ")
    assert after == before


def test_search_ranks_tiles_by_their_cosine_to_the_phrase(slides, encoder, tmp_path):
    ranked = ids("search", slides, "=keratin <pearls>", "--encoder", encoder, "--top", 5, "--out", tmp_path / "out")
    model, tokenizer = open_clip.create_model(encoder).eval(), open_clip.get_tokenizer(encoder)
    with torch.no_grad():
        text = open_clip.build_zero_shot_classifier(model, tokenizer, ["=keratin <pearls>"], list(TEMPLATES))[
            :, 0
        ].numpy()
    bags = {name: zsmil.read_bag(tmp_path / "out" / "features" / f"{name}.h5") for name in "abcd"}
    tiles = sorted(
        (-score, name, *at)
        for name, bag in bags.items()
        for score, at in zip(bag.features @ text, bag.coords.tolist(), strict=True)
    )
    assert ranked == list(dict.fromkeys(name for _, name, _, _ in tiles))
    [folder] = (tmp_path / "out" / "search").iterdir()
    assert [(row["slide_id"], int(row["x"]), int(row["y"])) for row in rows(folder / "hits.csv")] == [
        tile[1:] for tile in tiles[:5]
    ]
    best = json.loads((folder / "hits" / f"{ranked[0]}.geojson").read_bytes())["features"][0]
    assert shapely.geometry.shape(best["geometry"]).bounds[:2] == tiles[0][2:]
    assert best["properties"]["measurements"] == {"zsmil: match": pytest.approx(-tiles[0][0], abs=1e-4)}


def test_like_finds_the_same_tissue_elsewhere(slides, encoder, tmp_path):
    pixels = making.scene(768, 512, 7)
    pixels[:256, :256] = making.scene(768, 512, 1)[256:, 512:]
    making.write_svs(slides / "e:1.svs", pixels)
    hit = zsmil.search(zsmil.read_cohort(slides), like="e:1:0,255", encoder=encoder, out=tmp_path / "out").found.hits[0]
    assert (hit.entry.id, hit.corner) == ("b", [512, 256])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ((), "either a phrase"),
        (("glands",), "--features-from"),
        (("--like", "s000-0"), "SLIDE:X,Y"),
        (("--like", "z:1,1"), "names no slide"),
        (("--like", "s000-0:1,1"), "no positions"),
    ],
)
def test_search_refusals(zsmil_cli, tmp_path, extra, message):
    assert message in zsmil_cli("search", making.write_cohort(tmp_path, 2)[0], *extra, status=2)
