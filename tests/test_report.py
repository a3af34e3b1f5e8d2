"""report.html and the gallery, in a real browser."""

import base64
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import zsmil_core as zsmil
from tests import making
from tests.test_anchored import IMAGE, INK, NORMAL, TEXT, A, B
from tests.test_other_tools import h5
from zsmil_core.results.report import pictures
from zsmil_core.shared.view import View

ODD = "<script>alert(1)<!--"
WIDTH, HEIGHT, LESION = 2790, 1766, (2304, 1280)
"""10.9 tiles by 6.9, with a dark tile in the last whole row and column."""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("neither chromium nor google-chrome is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file. At the end, nothing may have been logged, asked of the user or fetched."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, faults.append)
    page.on(
        "request",
        lambda request: request.url.startswith("data:") or request.is_navigation_request() or faults.append(request),
    )
    yield lambda path: page.goto(path.as_uri()) and page
    page.close()
    assert not faults


@pytest.fixture
def command(tmp_path):
    """Seven slides with a lesion of A, of B or of both, and one that fails."""
    rng, corners = np.random.default_rng(0), 256 * np.argwhere(np.ones((10, 6)))
    pixels = making.glass(WIDTH, HEIGHT, (0, 0, 2560, 1536))
    pixels[LESION[1] : LESION[1] + 256, LESION[0] : LESION[0] + 256] = (20, 90, 20)
    for name, lesion in {"s1": A, "s2": B, "s3": A, "s4": B, "s10": A, ODD: B, "both": (A + B) / 2}.items():
        kinds = np.where((corners == LESION).all(1)[:, None], lesion, NORMAL)
        h5(
            tmp_path / "bags" / f"{name}.h5",
            features=IMAGE + 0.5 * kinds + rng.normal(0, 0.01, kinds.shape),
            coords=corners,
        )
        making.write_svs(tmp_path / "slides" / f"{name}.svs", pixels)
    (tmp_path / "bags" / "broken.h5").write_text("cut short")
    np.savez(
        tmp_path / "text.npz",
        prototypes=TEXT + np.array([A, B]),
        background=[TEXT + NORMAL, TEXT + INK],
        classes=["A", "<b>B"],
    )
    (tmp_path / "labels.csv").write_text("slide_id,label\ns1,A\ns2,<b>B\ns3,A\ns4,<b>B\n")
    (tmp_path / "drawn").mkdir()
    outline = shapely.geometry.mapping(shapely.box(LESION[0] - 256, LESION[1], LESION[0] + 256, LESION[1] + 256))
    feature = {"type": "Feature", "geometry": outline, "properties": {"classification": "Tumor"}}
    (tmp_path / "drawn" / "s10.geojson").write_text(json.dumps(feature))
    options = {
        "labels": "labels.csv",
        "prototypes": "text.npz",
        "slides": "slides",
        "annotations": "drawn",
        "out": "out",
    }
    return (
        "run",
        tmp_path / "bags",
        *(part for name, path in options.items() for part in (f"--{name}", tmp_path / path)),
    )


def column(page, number):
    return page.locator(f"#table tbody td:nth-child({number})").all_text_contents()


def choose(page, name):
    page.locator("#table").get_by_role("cell", name=name, exact=True).click()
    page.wait_for_function("() => shown.view")


def picture(page, fade):
    page.locator("#fade").fill(str(fade))
    read = page.locator("#map").evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(read.split(",")[1]))), int)[..., :3]


def centre_of(mask):
    return np.median(np.argwhere(mask), axis=0)[::-1]


def test_the_table_sorts_and_filters_and_names_stay_text(zsmil_cli, command, visit, tmp_path):
    zsmil_cli(*command, status=1)
    page = visit(tmp_path / "out" / "report.html")
    assert column(page, 1)[0] == "both"
    page.get_by_role("button", name="Slide", exact=True).click()
    assert column(page, 1) == [ODD, "both", "broken", "s1", "s2", "s3", "s4", "s10"]
    page.get_by_role("button", name="Slide").click()
    assert column(page, 1)[0] == "s10"
    page.locator("#filter").fill("S1")
    assert column(page, 1) == ["s10", "s1"]
    page.locator("#filter").fill("")
    page.locator("#show").select_option(label="Failed (1)")
    assert column(page, 1) == ["broken"]
    page.locator("#show").select_option(index=0)
    choose(page, ODD)
    expect(page.locator("#name")).to_have_text(ODD)
    expect(page.locator("#about strong")).to_have_text("<b>B")
    expect(page.locator("#failures")).to_contain_text("broken.h5 cannot be used")
    expect(page.locator("#trust")).to_contain_text("right on 4 of 4")
    assert page.locator("#confusions td").all_text_contents() == ["", "2", "0", "0", "2"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_heatmap_lies_on_its_tissue_and_switches_by_class(zsmil_cli, command, visit, tmp_path):
    zsmil_cli(*command, status=1)
    page = visit(tmp_path / "out" / "report.html")
    choose(page, "s10")
    wanted, plain, heat = (np.array(LESION) + 128) * 1000 / WIDTH, picture(page, 0), picture(page, 1)
    assert np.abs(centre_of((np.abs(plain - (20, 90, 20)) < 15).all(2)) - wanted).max() < 2
    assert np.abs(centre_of((heat[..., 0] > 190) & (heat[..., 2] < 90)) - wanted).max() < 2
    x, y = wanted.astype(int)
    for name, strongest in (("A", 0), ("<b>B", 2)):
        page.locator("#layer").select_option(label=f"Evidence for {name}")
        assert picture(page, 1)[y, x].argmax() == strongest
    expect(page.locator("#for figure").first).to_contain_text("at 2304, 1280")
    expect(page.locator("#for img").first).to_be_visible()
    expect(page.locator("#overlap")).to_contain_text("Dice 0.67")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as PNG").click()
    with Image.open(download.value.path()) as saved:
        assert (saved.format, saved.width) == ("PNG", 2020)


def test_a_turned_image_is_drawn_turned(command, visit, tmp_path):
    cohort = zsmil.read_cohort(tmp_path / "bags" / "s10.h5", slides=tmp_path / "slides")
    turned = replace(cohort.entries[0], view=View(size=(WIDTH, HEIGHT)).turned())
    zsmil.run(replace(cohort, entries=(turned,)), prototypes=tmp_path / "text.npz", out=tmp_path / "out")
    page = visit(tmp_path / "out" / "report.html")
    choose(page, "s10")
    wanted, plain, heat = (
        np.array([HEIGHT - LESION[1] - 128, LESION[0] + 128]) * 1000 / WIDTH,
        picture(page, 0),
        picture(page, 1),
    )
    assert np.abs(centre_of((np.abs(plain - (20, 90, 20)) < 15).all(2)) - wanted).max() < 2
    assert np.abs(centre_of((heat[..., 0] > 190) & (heat[..., 2] < 90)) - wanted).max() < 2


def test_changed_calls_are_listed(zsmil_cli, command, visit, tmp_path):
    zsmil_cli(*command, status=1)
    (tmp_path / "labels.csv").write_text("slide_id,label\ns1,<b>B\ns2,A\ns3,<b>B\ns4,A\n")
    zsmil_cli(*command, status=1)
    changes = visit(tmp_path / "out" / "report.html").locator("#changes li").all_text_contents()
    assert {"s10: A → <b>B", f"{ODD}: <b>B → A"} <= set(changes)


def test_the_gallery_shows_the_hits(zsmil_cli, command, visit, tmp_path):
    given = "--slides", tmp_path / "slides", "--out", tmp_path / "out", "--top", 3
    zsmil_cli("search", tmp_path / "bags", "--like", "s2:2400,1300", *given, status=1)
    [gallery] = (tmp_path / "out").glob("search/*/gallery.html")
    page = visit(gallery)
    assert {text[3:] for text in page.locator("figcaption div:first-child").all_text_contents()} == {"s4", ODD, "both"}
    expect(page.locator("img")).to_have_count(3)


def test_a_rerun_opens_no_slide_and_an_old_report_never_passes_for_a_new_heads(
    zsmil_cli, command, tmp_path, monkeypatch
):
    (report := tmp_path / "out" / "report.html").parent.mkdir()
    report.write_text("my own")
    zsmil_cli(*command, status=1)
    assert [path.read_text() for path in tmp_path.glob("out/history/*/report.html")] == ["my own"]
    before = report.read_bytes()
    monkeypatch.delattr(pictures.Pictures, "_read")
    zsmil_cli(*command, status=1)
    assert report.read_bytes() == before
    zsmil_cli("train", *command[1:], "--method", "zero-shot")
    assert not report.exists()
