"""Slides on a real S3 server on loopback."""

import os
import threading
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest
import tifffile
from moto.server import create_backend_app
from s3fs import S3FileSystem
from werkzeug.serving import make_server

import zsmil_core as zsmil
from tests import making, reference
from tests.test_readers import TILED
from zsmil_core.shared.errors import SlideError
from zsmil_core.slides.opening import open_slide
from zsmil_core.slides.pictures import thumbnail


class Watched:
    """Notes the size of each ranged answer, cuts off the next `drops` halfway, and refuses after `answers`."""

    def __init__(self):
        self.app = create_backend_app("s3")
        self.sent, self.drops, self.answers = [], 0, float("inf")

    def __call__(self, request, respond):
        ranged = "HTTP_RANGE" in request
        if ranged and len(self.sent) >= self.answers:
            respond("403 Forbidden", [("Content-Length", "0")])
            return
        body = b"".join(self.app(request, respond))
        if request["REQUEST_METHOD"] == "GET":
            self.sent.append(len(body))
        if ranged and self.drops > 0:
            self.drops -= 1
            yield body[: len(body) // 2]
            raise ConnectionResetError
        yield body


@pytest.fixture(scope="module")
def server():
    server = make_server("127.0.0.1", 0, Watched(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {
        **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://127.0.0.1:{server.port}"),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy-key"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    with patch.dict(os.environ, settings):
        S3FileSystem(skip_instance_cache=True).mkdir("lab")
        yield server.app
    server.shutdown()


@pytest.fixture
def upload(server, tmp_path):
    def call(*files):
        for file in files:
            S3FileSystem(skip_instance_cache=True).pipe_file(f"lab/{tmp_path.name}/{file.name}", file.read_bytes())
        server.sent, server.drops, server.answers = [], 0, float("inf")
        return f"s3://lab/{tmp_path.name}"

    return call


def picture(source):
    (entry,) = zsmil.read_cohort(source).entries
    with closing(open_slide(entry.source.path, entry.source.series)) as reader:
        return thumbnail(reader, 4000)[0]


def test_only_the_tissue_travels_and_dropped_connections_are_retried(server, upload, encoder, tmp_path):
    pixels = making.glass(7680, 7680)
    pixels[1920:5760, 1920:5760] = making.scene(3840, 3840)
    pixels += np.random.default_rng(0).integers(0, 10, (7680, 7680, 1), np.uint8)  # glass costs bytes too
    path = making.write_svs(tmp_path / "a.svs", pixels, levels=(1, 4, 16))
    url, server.drops = upload(path), 3
    for source, out in ((url, "remote"), (path, "local")):
        assert not zsmil.encode(zsmil.read_cohort(source), encoder=encoder, out=tmp_path / out, workers=2).failures
    remote, local = (zsmil.read_bag(tmp_path / out / "features" / "a.h5") for out in ("remote", "local"))
    assert np.array_equal(remote.coords, local.coords)
    assert np.array_equal(remote.features, local.features)
    assert server.drops == 0
    assert sum(server.sent) < path.stat().st_size / 2
    assert len(server.sent) < len(local.coords) / 3


def test_a_run_lands_in_a_local_folder_and_knows_objects_by_content(
    zsmil_cli, server, upload, slides, encoder, tmp_path, monkeypatch
):
    (slides / "e.mrxs").touch()
    (slides / "._a.svs").touch()
    monkeypatch.chdir(tmp_path)
    url, out = upload(*slides.iterdir()), tmp_path / f"{tmp_path.name}-zsmil"
    command = "run", url, "--labels", "labels.csv", "--task", "nsclc", "--encoder", encoder, "--workers", 1
    assert f"{url}/e.mrxs: this format can only be read from a local file" in zsmil_cli(*command, status=1)
    assert [row["label"] for row in reference.predictions(out).values()] == ["LUAD", "LUSC", "", "", ""]
    assert not any(b"dummy-key" in path.read_bytes() for path in out.rglob("*") if path.is_file())

    upload((slides / "a.svs").rename(slides / "renamed #1.svs"))
    assert "0 encoded, 1 already" in zsmil_cli("encode", f"{url}/renamed #1.svs", "--out", out)
    assert sum(server.sent) < 2000  # the listing
    cohort = zsmil.read_cohort(f"{url}/b.svs")
    assert zsmil.encode(cohort, out=out).encoded == 0
    upload(making.write_svs(slides / "b.svs", making.scene(768, 512, 9)))
    assert zsmil.encode(cohort, out=out, workers=1).encoded == 1


@pytest.mark.parametrize("layout", [*TILED, "strips"])
def test_layouts_read_as_from_a_disk(upload, tmp_path, layout):
    pixels, options = TILED.get(layout, (making.scene(700, 500), {"tile": None}))
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, **{"tile": (64, 64), "photometric": "rgb"} | options)
    assert np.array_equal(picture(upload(path)), picture(path))


@pytest.mark.parametrize(
    "tags",
    [
        {"description": '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"></scn>'},
        {"software": "MedScan v3"},
        {"extratags": [(700, 1, 9, b"<iScan />")]},
    ],
)
def test_layouts_that_need_openslide_are_never_read_as_plain_tiff(upload, tmp_path, tags):
    tifffile.imwrite(tmp_path / "a.tif", making.scene(), tile=(256, 256), metadata=None, **tags)
    with pytest.raises(SlideError, match="only be read from a local file"):
        picture(upload(tmp_path / "a.tif"))


def test_a_refusal_at_any_point_is_an_error_and_never_a_slide_with_fewer_levels(server, upload, tmp_path):
    url = upload(making.write_svs(tmp_path / "a.svs", making.scene(), levels=(1, 2, 4)))
    picture(url)
    for answers in range(1, len(server.sent)):
        server.sent, server.answers = [], answers
        with pytest.raises(SlideError, match="cannot be read from the storage"):
            picture(url)


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("s3://key:se/cret@lab/slides", "no credentials"),
        ("s3://lab/a.svs?X-Amz-Signature=cret", "no credentials"),
        ("https://key:secret@127.0.0.1/a.svs", "Give s3://"),
        ("s3://lab/nothing", "No slides in"),
        ("s3://absent", "s3://absent"),
    ],
)
def test_wrong_addresses_are_refused_and_secrets_are_not_repeated(zsmil_cli, server, url, reason):
    said = zsmil_cli("encode", url, status=2)
    assert reason in said
    assert "cret" not in said
