"""Stand between a client and the simulated server, so that its requests are fitted and shown like any other."""

from __future__ import annotations

import contextlib
import http.client
import http.server
import socket
import threading
from collections.abc import Iterator
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.workload.exchanges import Server

_OF_ONE_HOP = ("connection", "content-length", "transfer-encoding", "host", "accept-encoding", "expect", "keep-alive")


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Any  # the simulated one

    def _forward(self) -> None:
        sent = b"".join(self._pieces()).decode(errors="surrogateescape")
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _OF_ONE_HOP}
        request = {"method": self.command, "path": self.path, "sent": sent, "headers": headers, "origin": "client"}
        self.close_connection = True
        answer = self.server.send(request, self._pass_on)
        if answer["status"] and not answer["is_cut"] and self.command != "HEAD":
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_HEAD = _forward

    def _pieces(self) -> Iterator[bytes]:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        size = None
        while size != 0:
            size = int(self.rfile.readline().partition(b";")[0], 16)
            yield self.rfile.read(size)
            self.rfile.readline()

    def _pass_on(self, response: http.client.HTTPResponse, piece: bytes) -> None:
        if piece:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            return
        self.send_response_only(response.status, response.reason)
        kept = [(name, value) for name, value in response.getheaders() if name.lower() not in _OF_ONE_HOP]
        for name, value in (*kept, ("Transfer-Encoding", "chunked"), ("Connection", "close")):
            self.send_header(name, value)
        self.end_headers()


def for_a_client(listener: socket.socket, port: int) -> None:
    """Serve a client in the sandbox, for ever."""
    server = Server(port)
    ledger.SHARED.is_serving = True
    while True:
        _handle(listener.accept()[0], server)


def for_the_user(port: int) -> None:
    """Serve the user's own tools, for ever. The sandbox lets nothing in, so one connection always waits outside."""
    server = Server(port)
    ledger.SHARED.is_serving = True
    ledger.tell(is_serving=True)
    while True:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect("../serve.socket")
        connection.recv(1)  # the parent has a client for it
        _handle(connection, server)


def _handle(connection: socket.socket, server: Server) -> None:
    def handle() -> None:
        with connection, contextlib.suppress(OSError, ValueError):  # the client has gone, or speaks no HTTP
            _Handler(connection, ("client", 0), server)  # type: ignore[arg-type]

    threading.Thread(target=handle, daemon=True).start()
