"""Fetching, against a package index on loopback."""

import base64
import hashlib
import json
import os
import re
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from support import wheel_bytes

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import get_release
from diagtools.upstream.environment.python_copy import python_copy
from diagtools.upstream.pip_config import read_pip_config
from diagtools.upstream.release_list import released_versions

FILES = {"vllm/__init__.py": "A = 1\n", "vllm/envs.py": "B = 2\n", "vllm/deep/er.py": "C = 3\n"}
WHEEL = wheel_bytes(FILES, padding=3 << 20)
NAME = "vllm-1.2.3-cp38-abi3-manylinux1_x86_64.whl"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.requests.append(self.path)
        if index.login and self.headers.get("Authorization") != "Basic " + base64.b64encode(index.login).decode():
            return self.reply(401)
        if self.path == "/simple/vllm/":
            return self.listing()
        if self.path != f"/files/{NAME}":
            return self.reply(404)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted is None or index.ranges == "ignored":
            return self.reply(200, index.wheel)
        if index.ranges == "refused":
            return self.reply(416)
        body = index.wheel[int(wanted[1]) : int(wanted[2]) + 1]
        return self.reply(206, body, {"Content-Range": f"bytes {wanted[1]}-{wanted[2]}/{len(index.wheel)}"})

    def do_CONNECT(self):
        """As a proxy, which is itself the host at the tunnel's far end."""
        self.reply(200)
        tunnel = self.server.tls.wrap_socket(self.connection, server_side=True)
        Handler(tunnel, self.client_address, self.server)
        tunnel.close()

    def listing(self):
        if self.server.answer:
            return self.server.answer(self)
        url, digest = f"../../files/{NAME}", hashlib.sha256(WHEEL).hexdigest()
        if self.server.layout == "html":
            page = f'<a href="{url}#sha256={digest}">{NAME}</a>'
            return self.reply(200, page.encode(), {"Content-Type": self.server.html_type})
        files = [{"filename": NAME, "url": url, "hashes": {"sha256": digest}}]
        files.append({"filename": "vllm-9.0.tar.gz", "url": "../../files/vllm-9.0.tar.gz", "hashes": {}})
        files += [{"filename": name, "url": f"../../files/{name}", "hashes": {}} for name in self.server.others]
        page = json.dumps({"meta": {"api-version": "1.0"}, "name": "vllm", "files": files})
        return self.reply(200, page.encode(), {"Content-Type": "application/vnd.pypi.simple.v1+json"})

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        sent = body[:100] if self.server.breaks_off and status == 206 else body
        self.server.sent += len(sent)
        self.wfile.write(sent)

    def log_message(self, *args):
        pass


@pytest.fixture
def index(offline, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    vars(server).update(requests=[], sent=0, wheel=WHEEL, ranges="served", layout="json", login=None)
    vars(server).update(
        answer=None,
        others=[],
        breaks_off=False,
        html_type="text/html",
        url=f"http://127.0.0.1:{server.server_port}/simple",
    )
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def fetched():
    build = get_release("vllm", "1.2.3")
    return {path: build.read(path) for path in build.paths}


@pytest.mark.parametrize("layout", ["json", "html"])
def test_only_the_python_files_are_downloaded(index, layout):
    index.layout = layout
    assert fetched() == FILES
    assert index.sent < len(WHEEL) / 5


@pytest.mark.parametrize("ranges", ["ignored", "refused"])
def test_the_whole_wheel_is_taken_once_where_ranges_are_not_served(index, ranges):
    index.ranges = ranges
    assert fetched() == FILES
    assert len(WHEEL) < index.sent < 1.1 * len(WHEEL)


def test_a_replay_takes_the_whole_wheel_once_too(index):
    index.ranges = "ignored"
    assert (python_copy("vllm", "1.2.3", progress=False).folder / "vllm/envs.py").read_text() == FILES["vllm/envs.py"]
    assert len(WHEEL) < index.sent < 1.1 * len(WHEEL)


def test_near_files_share_a_request(index):
    many = {f"vllm/model_{number}.py": f"N = {number}\n" for number in range(200)}
    index.wheel = wheel_bytes(many, padding=100)
    assert fetched() == many
    assert len(index.requests) < 10


def test_progress_goes_to_stderr(index, capsys):
    get_release("vllm", "1.2.3", progress=True)
    out, err = capsys.readouterr()
    assert (out, err) == ("", "Fetching vllm 1.2.3\n")  # no bar, since this is no terminal


def test_a_terminal_gets_a_bar(index, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    get_release("vllm", "1.2.3", progress=True)
    assert "100%" in capsys.readouterr().err


def test_concurrent_fetches_download_once_and_the_cache_then_serves(index):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: fetched(), range(4))) == [FILES] * 4
    assert fetched() == FILES
    assert index.requests.count("/simple/vllm/") == 1


def test_a_transfer_that_breaks_off_leaves_nothing_and_the_next_one_works(index, offline):
    index.breaks_off = True
    with pytest.raises(UnavailableError, match="broke off"):
        fetched()
    assert [file.name for file in offline.rglob("*") if file.suffix in (".zip", ".partial")] == []
    index.breaks_off = False
    assert fetched() == FILES


def test_a_cache_file_that_was_cut_short_is_fetched_again(index, offline):
    fetched()
    archive = next(offline.rglob("*.zip"))
    archive.write_bytes(archive.read_bytes()[:100])
    assert fetched() == FILES


@pytest.mark.parametrize(("ranges", "complaint"), [("served", "damaged"), ("ignored", "SHA-256")])
def test_altered_bytes_are_refused(index, ranges, complaint):
    index.ranges, index.wheel = ranges, WHEEL.replace(b"B = 2", b"B = 7")
    with pytest.raises(UnavailableError, match=complaint):
        fetched()


def test_only_wheels_of_known_projects_are_fetched(index):
    with pytest.raises(UnavailableError, match="not one of the known projects"):
        get_release("requests", "1.0")
    assert index.requests == []
    with pytest.raises(UnavailableError, match="no wheel"):
        get_release("vllm", "9.0")


def test_a_page_that_is_no_index_is_a_clear_lack(index):
    index.layout, index.html_type = "html", "image/png"
    with pytest.raises(UnavailableError, match="could not be read"):
        fetched()


def test_a_login_in_the_index_url_is_used_and_never_shown(index, monkeypatch):
    index.login = b"ann:right"
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//ann:wrong@"))
    with pytest.raises(UnavailableError, match="HTTP 401") as refused:
        fetched()
    assert not re.search("wrong|127", str(refused.value))
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//ann:right@"))
    assert fetched() == FILES


def test_an_extra_index_serves_what_the_first_lacks(index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/empty")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
    assert fetched() == FILES


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.parametrize("trust", ["PIP_CERT", "PIP_TRUSTED_HOST"])
def test_pips_certificate_settings_are_followed(index, monkeypatch, tmp_path, trust):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    plain_request = index.finish_request
    index.finish_request = lambda socket, peer: plain_request(context.wrap_socket(socket, server_side=True), peer)
    index.handle_error = lambda *request: None
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("http:", "https:"))
    with pytest.raises(UnavailableError, match="certificate is not trusted"):
        fetched()
    monkeypatch.setenv(trust, str(tmp_path / "ca.pem") if trust == "PIP_CERT" else "127.0.0.1")
    assert fetched() == FILES


def test_the_systems_certificates_count_through_a_proxy_too(index, monkeypatch, tmp_path):
    authority, index.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(index.tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    index.handle_error = lambda *request: None
    monkeypatch.setenv("PIP_PROXY", index.url.removesuffix("/simple"))
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("http:", "https:"))
    with pytest.raises(UnavailableError, match="certificate is not trusted"):
        fetched()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))  # OpenSSL's own store, which requests ignores
    assert fetched() == FILES


@pytest.mark.parametrize("name", ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"])
def test_uvs_variables_name_the_index_too(offline, monkeypatch, name):
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv(name, "team=http://a.test/simple?x=1")
    is_extra = name in ("UV_INDEX", "UV_EXTRA_INDEX_URL")
    assert read_pip_config().indexes[is_extra] == "http://a.test/simple?x=1"
    monkeypatch.setenv("PIP_INDEX_URL", "http://b.test")
    assert read_pip_config().indexes[0] == "http://b.test"


@pytest.mark.parametrize(
    ("content_type", "body", "complaint"),
    [
        ("text/html", b"\x00\xff garbage", "no list of packages"),
        ("text/html", b'<a href="/login">Sign in to this network</a>', "no list of packages"),
        ("application/vnd.pypi.simple.v1+json", b"[1, 2", "no list of packages"),
        (
            "application/vnd.pypi.simple.v1+json",
            b'{"meta": {"api-version": "2.0"}, "name": "vllm", "files": []}',
            "newer",
        ),
    ],
)
def test_an_answer_that_is_no_listing_is_not_taken_for_an_empty_one(index, content_type, body, complaint):
    index.answer = lambda handler: handler.reply(200, body, {"Content-Type": content_type})
    with pytest.raises(UnavailableError, match=f"could not be read .*{complaint}"):
        fetched()


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n"], ids=["head", "body"])
def test_an_index_that_crawls_is_given_up_on(index, monkeypatch, start):
    def crawl(handler):
        handler.wfile.write(start)
        for _ in range(400):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    index.answer, index.handle_error = crawl, lambda *request: None
    monkeypatch.setenv("PIP_TIMEOUT", "0.5")
    monkeypatch.setenv("PIP_RETRIES", "0")
    with pytest.raises(UnavailableError, match="timed out"):
        fetched()


def test_a_cached_release_that_is_damaged_inside_is_fetched_again_or_called_damaged(index, offline, monkeypatch):
    def damage():
        archive = next(offline.rglob("*.zip"))
        data = bytearray(archive.read_bytes())
        data[30 + len("vllm/__init__.py") + 2] ^= 0xFF  # in the first member's bytes
        archive.write_bytes(data)

    assert fetched() == fetched()
    damage()
    assert fetched() == FILES
    damage()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(UnavailableError, match="is damaged in the cache"):
        fetched()


def test_find_links_works_without_an_index(offline, monkeypatch, tmp_path):
    (tmp_path / NAME).write_bytes(WHEEL)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert fetched() == FILES


def test_pips_order_of_precedence(offline, monkeypatch, tmp_path):
    monkeypatch.delenv("PIP_NO_INDEX")
    config = tmp_path / "pip.conf"
    config.write_text("[install]\nindex_url = http://a.test\n[global]\nindex-url = http://b.test\nno-index = no\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    assert read_pip_config().indexes[0] == "http://a.test"
    monkeypatch.setenv("PIP_INDEX_URL", "http://c.test")
    assert read_pip_config().indexes[0] == "http://c.test"


def releases():
    return [str(version) for version in released_versions("vllm")]


def test_releases_are_the_final_ones_with_a_wheel_and_are_asked_for_once(index):
    index.others = [
        f"vllm-{v}-py3-none-any.whl" for v in ("1.10.0", "1.3.0rc1", "1.2.3+cpu", "1.2.3.post1", "2.0.dev1")
    ]
    assert releases() == releases() == ["1.2.3", "1.2.3.post1", "1.10.0"]
    assert index.requests == ["/simple/vllm/"]


def test_an_old_list_of_releases_is_renewed_and_serves_when_that_fails(index, offline):
    releases()
    index.others, index.login = ["vllm-1.3.0-py3-none-any.whl"], b"ann:right"
    os.utime(offline / "index" / "vllm.txt", (0, 0))
    assert releases() == ["1.2.3"]
    index.login = None
    assert releases() == ["1.2.3", "1.3.0"]


def test_offline_the_releases_are_those_in_the_cache(index, monkeypatch):
    fetched()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert (releases(), released_versions("sglang")) == (["1.2.3"], [])
