"""The hub's own client, against a local server that answers as the hub does."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.hub_model import header_only, hub_model, repository_of

WEIGHT = {"dtype": "BF16", "shape": [1000, 1000], "data_offsets": [0, 2_000_000]}
FILES = {
    "config.json": b'{"architectures": ["A"]}',
    "model.safetensors": header_only(json.dumps({"w": WEIGHT}).encode()) + bytes(2_000_000),
    "modeling.py": b"raise SystemExit",
    "pytorch_model.bin": b"a pickle",
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers = 200, {"ETag": '"1"', "X-Repo-Commit": "0" * 40}
        name = self.path.partition("?")[0].rpartition("/")[2]
        if "/absent" in self.path:
            status, body, headers = 404, b"", {"X-Error-Code": "RepoNotFound"}
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name, "size": len(content)} for name, content in FILES.items()]
            body = json.dumps({"id": "org/m", "siblings": siblings}).encode()
        elif "/gated" in self.path:
            status, body, headers = 403, b"", {"X-Error-Code": "GatedRepo"}
        elif wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            status, body = 206, FILES[name][first : last + 1]
        else:
            body = FILES[name]
        self.send_response(status)
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(offline, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.sent = 0
        address = f"http://127.0.0.1:{server.server_port}"
        files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_takes_the_json_and_the_headers_once_and_no_weights(hub):
    folder = hub_model("org/m", None, progress=False)
    assert sorted(file.name for file in folder.iterdir()) == ["config.json", "model.safetensors"]
    assert json.loads((folder / "model.safetensors").read_bytes()[8:])["w"] == WEIGHT
    sent = hub.sent
    assert hub_model("org/m", None, progress=False) == folder and hub.sent == sent < 200_000


def test_a_damaged_model_is_fetched_again(hub):
    (hub_model("org/m", None, progress=False) / "config.json").write_text("{")
    assert (hub_model("org/m", None, progress=False) / "config.json").read_bytes() == FILES["config.json"]


@pytest.mark.parametrize(("model", "why"), [("org/gated", "it is gated"), ("org/absent", "no such model")])
def test_it_says_why_a_model_is_missing_and_keeps_no_part_of_it(hub, offline, model, why):
    with pytest.raises(UnavailableError, match=why):
        hub_model(model, None, progress=False)
    assert [path for path in (offline / "replay/models").iterdir() if path.is_dir()] == []


@pytest.mark.parametrize("model", ["./m", "a/b/c", "a/..", "https://host/m", "~/m", "a/b?x=1"])
def test_a_path_or_an_address_is_not_asked_for(model):
    assert repository_of(model) is None
