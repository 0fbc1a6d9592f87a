"""A package index on loopback, which serves the made-up releases that a test gives it."""

import io
import json
import os
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    """The request handler of the index."""

    def do_GET(self):
        """Serve a project's page, or a wheel, or a range of one."""
        index, name = self.server, self.path.strip("/").rpartition("/")[2]
        index.requests.append(self.path)
        if self.path.startswith("/simple/"):
            own = [wheel for wheel in index.wheels if wheel.startswith(name.replace("-", "_") + "-")]
            files = [{"filename": wheel, "url": f"/files/{wheel}", "hashes": {}} for wheel in own]
            page = json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": files}).encode()
            return self.reply(200, page, {"Content-Type": "application/vnd.pypi.simple.v1+json"})
        if name in index.withdrawn:
            return self.reply(404, b"", {})
        index.answers.wait(30)
        wheel = index.wheels[name]
        if not index.serves_ranges:
            return self.reply(200, wheel, {})
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        return self.reply(206, wheel[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(wheel)}"})

    def reply(self, status, body, headers):
        """Send a response, and count the bytes of its body."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for start in range(0, len(body), 1 << 16):
            piece = body[start : start + (1 << 16)]
            with self.server.counting:  # before the write, or the client may be done before the count is
                self.server.sent += len(piece)
            self.wfile.write(piece)

    def log_message(self, *args):
        """Log nothing."""
        pass


class Index(ThreadingHTTPServer):
    """A package index whose wheels are in memory."""

    def publish(self, version, files, requires=(), project="vllm", padding=0):
        """Add a wheel with these files and requirements, and `padding` random bytes."""
        stem, buffer = f"{project.replace('-', '_')}-{version}", io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as wheel:
            for path, source in files.items():
                wheel.writestr(path, source)
            wheel.writestr("kernels.so", os.urandom(padding), zipfile.ZIP_STORED)
            wheel.writestr(f"{stem}.dist-info/METADATA", "".join(f"Requires-Dist: {line}\n" for line in requires))
        self.wheels[f"{stem}-py3-none-any.whl"] = buffer.getvalue()

    def handle_error(self, request, address):
        """Ignore errors, because one test expects the client to hang up."""


@pytest.fixture
def index(offline, monkeypatch):
    """Give an empty index, and point pip's settings at it."""
    server = Index(("127.0.0.1", 0), Handler)
    vars(server).update(wheels={}, requests=[], sent=0, serves_ranges=True, withdrawn=set(), answers=threading.Event())
    server.counting = threading.Lock()
    server.answers.set()
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/simple")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.answers.set()
    server.shutdown()
    server.server_close()
