"""The hub's own client, against a local server that answers as the hub does."""

import json
import os
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.hub_model import header_only, hub_model, repository_of

WEIGHT = {"dtype": "BF16", "shape": [1000, 1000], "data_offsets": [0, 2_000_000]}
FILES = {
    "config.json": b'{"architectures": ["A"]}',
    "model.safetensors": header_only(json.dumps({"w": WEIGHT}).encode()) + bytes(2_000_000),
    "chat_template.jinja": b"{{ messages }}",
    "1_Pooling/config.json": b"{}",
    "../config.json": b"{}",
    "modeling.py": b"raise SystemExit",
    "pytorch_model.bin": b"a pickle",
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0].partition("/resolve/")[2].partition("/")[2]
        status, headers = 200, {"ETag": f'"{zlib.crc32(FILES.get(name, b""))}"', "X-Repo-Commit": self.server.commit}
        self.server.asked.append(self.path)
        if self.server.is_down:
            status, body = 400, b""
        elif "/revision/lost" in self.path:
            status, body, headers = 404, b"", {"X-Error-Code": "RevisionNotFound"}
        elif "/gguf" in self.path:
            body = json.dumps({"id": "org/gguf", "siblings": [{"rfilename": "m-Q4_K_M.gguf"}]}).encode()
        elif "/absent" in self.path:
            status, body, headers = 404, b"", {"X-Error-Code": "RepoNotFound"}
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name, "size": len(content)} for name, content in FILES.items()]
            body = json.dumps({"id": "org/m", "sha": self.server.commit, "siblings": siblings}).encode()
        elif "/gated" in self.path:
            status, body, headers = 403, b"", {"X-Error-Code": "GatedRepo"}
        elif "/forbidden" in self.path:
            status, body, headers = 403, b"", {}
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
        server.sent, server.asked, server.commit, server.is_down = 0, [], "0" * 40, False
        address = f"http://127.0.0.1:{server.server_port}"
        files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        # The oldest client that is allowed downloads by its own copy of the constant.
        monkeypatch.setattr("huggingface_hub.file_download.HUGGINGFACE_CO_URL_TEMPLATE", files, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_takes_the_json_and_the_headers_once_and_no_weights(hub):
    folder = hub_model("org/m", None, progress=False)
    files = sorted(str(file.relative_to(folder)) for file in folder.rglob("*.*"))
    assert files == ["1_Pooling/config.json", "chat_template.jinja", "config.json", "model.safetensors"]
    assert json.loads((folder / "model.safetensors").read_bytes()[8:])["w"] == WEIGHT
    sent = hub.sent
    assert hub_model("org/m", None, progress=False) == folder and hub.sent == sent < 200_000


def test_a_damaged_model_is_fetched_again(hub):
    (hub_model("org/m", None, progress=False) / "config.json").write_text("{")
    assert (hub_model("org/m", None, progress=False) / "config.json").read_bytes() == FILES["config.json"]


def a_day_passes(cache):
    for pointer in cache.glob("replay/models/*.latest"):
        os.utime(pointer, (0, pointer.stat().st_mtime - 24 * 3600))


def test_a_branch_is_followed_after_a_day(hub, offline, monkeypatch):
    first = hub_model("org/m", None, progress=False)
    a_day_passes(offline)
    hub.asked.clear()
    assert hub_model("org/m", None, progress=False) == first and len(hub.asked) == 1
    hub.commit = "1" * 40
    monkeypatch.setitem(FILES, "config.json", b'{"architectures": ["B"]}')
    assert hub_model("org/m", None, progress=False) == first
    a_day_passes(offline)
    assert b'"B"' in (hub_model("org/m", None, progress=False) / "config.json").read_bytes()


def test_the_cached_files_serve_while_the_hub_is_down(hub, offline):
    first = hub_model("org/m", None, progress=False)
    a_day_passes(offline)
    hub.is_down, hub.asked = True, []
    assert hub_model("org/m", None, progress=False) == hub_model("org/m", None, progress=False) == first
    assert len(hub.asked) == 1


def test_what_an_earlier_release_cached_serves_until_the_hub_answers(hub, offline):
    old = made_once(offline / "replay/models/org--m@main", lambda into: (into / "config.json").write_text("{}"))
    hub.is_down = True
    assert hub_model("org/m", None, progress=False) == old
    hub.is_down = False
    assert (hub_model("org/m", None, progress=False) / "chat_template.jinja").is_file()


def test_a_revision_may_have_slashes(hub):
    hub_model("org/m", "refs/pr/3", progress=False)
    assert "/revision/refs%2Fpr%2F3" in hub.asked[0]


@pytest.mark.parametrize(
    ("model", "revision", "why"),
    [
        ("org/gated", None, "it is gated.*HF_TOKEN"),
        ("org/absent", None, "no such model"),
        ("org/forbidden", None, r"refused it \(HTTP 403\)"),
        ("org/gguf", None, "GGUF repository with no config.json"),
        ("org/m", "lost", "no such revision"),
        ("org/m", "a/../b", "not the name of a commit"),
    ],
)
def test_it_says_why_a_model_is_missing_and_keeps_no_part_of_it(hub, offline, model, revision, why):
    with pytest.raises(UnavailableError, match=why):
        hub_model(model, revision, progress=False)
    assert [path for path in offline.glob("replay/models/*") if path.is_dir()] == []


def test_no_download_goes_on_after_one_was_refused(hub, monkeypatch):
    running = set()

    def download(api, repository, name, **options):
        running.add(name)
        time.sleep(0.05 if name == "1_Pooling/config.json" else 0.3)
        running.remove(name)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.HfApi.hf_hub_download", download)
    with pytest.raises(UnavailableError):
        hub_model("org/m", None, progress=False)
    assert not running


@pytest.mark.parametrize("model", ["./m", "a/b/c", "a/..", "https://host/m", "~/m", "a/b?x=1"])
def test_a_path_or_an_address_is_not_asked_for(model):
    assert repository_of(model) is None
