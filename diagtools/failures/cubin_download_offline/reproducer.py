"""Have FlashInfer fetch a kernel from a server of our own on the loopback interface, which refuses it or serves it."""

from __future__ import annotations

import contextlib
import hashlib
import http.server
import os
import threading
from collections.abc import Iterator
from types import SimpleNamespace

from diagtools.harness.jit_sandbox import LogKeeper, isolated_jit
from diagtools.rules import NotApplicableError, Observation, Sandbox, UnavailableError

NAME, CONTENT = "example.cubin", b"stands in for a kernel"


def run(sandbox: Sandbox, status: int) -> Observation:
    sandbox.use_installed("requests")
    with isolated_jit(sandbox, gpu=(10, 0)) as scratch, _server(status) as (url, requests):
        sandbox.stand_in(f"NVIDIA's server: one on this machine's loopback interface that answers {status}")
        os.environ.update(FLASHINFER_CUBINS_REPOSITORY=url, no_proxy="*")
        loader = sandbox.load("flashinfer.jit.cubin_loader")
        if getattr(loader, "FLASHINFER_CUBINS_REPOSITORY", None) != url:
            raise NotApplicableError("this build cannot be pointed at another server")
        loader.logger.addHandler(LogKeeper(sandbox, scratch))
        loader.time = SimpleNamespace(sleep=lambda seconds: None)
        sandbox.stand_in("no waiting between the attempts")
        loader.FLASHINFER_CUBIN_DIR.mkdir(parents=True, exist_ok=True)
        kernel = loader.get_cubin(NAME, hashlib.sha256(CONTENT).hexdigest())
    observed = {"requests": len(requests), "bytes": len(kernel)}
    if kernel == CONTENT:
        return Observation("FlashInfer downloaded the file and accepted its checksum", None, observed)
    if not (requests and any("Max retries reached" in line for line in sandbox.log)):
        raise AssertionError("the download failed, but not for the server's refusal")
    summary = f"FlashInfer gave up after {len(requests)} attempts and returned no kernel; nothing was launched"
    return Observation(summary, "reported-error", observed)


@contextlib.contextmanager
def _server(status: int) -> Iterator[tuple[str, list[str]]]:
    """Gives its address, and the paths that it has been asked for."""
    requests: list[str] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(CONTENT if status == http.HTTPStatus.OK else b"")

    try:
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    except OSError as error:
        raise UnavailableError(f"no server can listen on the loopback interface ({error.strerror})") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", requests
        finally:
            server.shutdown()
