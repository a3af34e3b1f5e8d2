"""The hub's own client, against a small hub on this machine."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

import zsmil_core as zsmil
from cli import listings
from tests import making, published
from zsmil_core.encoders.catalogue import find_encoder

REFUSALS = {
    "MahmoodLab/CONCH": (401, "GatedRepo"),
    "MahmoodLab/UNI": (403, "GatedRepo"),
    "paige-ai/Virchow2": (403, ""),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        repository, _, rest = self.path[1:].partition("/resolve/")
        file = self.server.root / repository / rest.partition("/")[2]
        content = file.read_bytes() if file.is_file() else b""
        absent = (404, "EntryNotFound") if file.parent.is_dir() else (401, "RepoNotFound")
        status, code = REFUSALS.get(repository, (200, "") if content else absent)
        self.send_response(status)
        headers = {"X-Error-Code": code, "X-Repo-Commit": "a" * 40, "ETag": hashlib.sha256(content).hexdigest()}
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.asked = tmp_path / "hub", []
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_OFFLINE": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def tiny_keep(folder):
    """KEEP's files, less its image tower."""
    folder.mkdir(parents=True)
    text = {"vocab_size": 64, "num_hidden_layers": 1, "hidden_size": 24, "intermediate_size": 24}
    bert = transformers.BertModel(transformers.BertConfig(**text))
    torch.save(bert.state_dict(prefix="text."), folder / "pytorch_model.bin")
    (folder / "config.json").write_text(json.dumps({"text_config": text}))
    published.word_pieces(folder)
    return folder


def test_one_download_serves_from_then_on_and_equals_the_folder(hub, capsys):
    def is_listed_as_cached():
        listings.encoders()
        (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("keep ")]
        return line.split()[5] == "yes"

    folder = tiny_keep(hub.root / "Astaxanthin" / "KEEP")
    assert not is_listed_as_cached()
    first = find_encoder("hf-hub:astaxanthin/keep").embedding
    assert (first.encoder, first.weights) == ("keep", None)
    assert is_listed_as_cached()

    hub.asked.clear()
    in_cache = huggingface_hub.try_to_load_from_cache("Astaxanthin/KEEP", "pytorch_model.bin")
    cached, local, linked = find_encoder("keep"), find_encoder("keep", folder), find_encoder("keep", in_cache)
    assert cached.embedding == local.embedding == linked.embedding == first
    assert np.array_equal(cached.encode_text(["fat"]), local.encode_text(["fat"]))
    assert np.array_equal(cached.encode_text(["fat"]), linked.encode_text(["fat"]))
    assert not hub.asked


def test_a_tokenizer_that_another_tool_left_out_is_fetched_or_refused(hub):
    folder = tiny_keep(hub.root / "Astaxanthin" / "KEEP")
    huggingface_hub.hf_hub_download("Astaxanthin/KEEP", "pytorch_model.bin")
    wanted = find_encoder("keep", folder).encode_text(["fat"])
    assert np.array_equal(find_encoder("keep").encode_text(["fat"]), wanted)
    (folder / "vocab.txt").unlink()
    with pytest.raises(zsmil.RefusedError, match=r"needs tokenizer\.json or vocab\.txt"):
        find_encoder("keep", folder).encode_text(["fat"])


def test_an_open_clip_model_of_the_hub_works_offline_once_cached(hub, monkeypatch):
    local = find_encoder(making.write_model(hub.root / "lab" / "tiny"))
    assert find_encoder("hf-hub:lab/tiny").embedding == local.embedding
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert np.array_equal(find_encoder("hf-hub:lab/tiny").encode_text(["fat"]), local.encode_text(["fat"]))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("conch", r"is gated.*https://huggingface.co/MahmoodLab/CONCH, then run `hf auth login`"),
        ("uni", r"is gated.*https://huggingface.co/MahmoodLab/UNI, then run `hf auth login`"),
        ("virchow2", r"HTTP 403.*--weights FOLDER.*`hf auth login`"),
        ("hf-hub:lab/absent", "the hub has no lab/absent"),
        ("hf-hub:no such/na/me", "the hub has no no such"),
        ("hf-hub:lab/empty", r"has no open_clip_config\.json"),
    ],
)
def test_the_hubs_refusals_are_explained(hub, name, message):
    (hub.root / "lab" / "empty").mkdir(parents=True)
    with pytest.raises(zsmil.RefusedError, match=message):
        find_encoder(name)


def test_no_network_gets_the_offline_route(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(zsmil.RefusedError, match=r"hf download Astaxanthin/KEEP --local-dir FOLDER.*--weights FOLDER"):
        find_encoder("keep")
