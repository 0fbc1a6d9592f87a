"""Let the user's own tools reach the simulated server, which has no network.

The sandbox calls out to a socket in its home. We never call in, since it could put a link to any socket there.
"""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from diagtools.util.errors import InputError


def listener_on(port: int) -> socket.socket:
    """Return a socket that listens on loopback. Port 0 is any free one. Raises InputError if it cannot be had."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        why = "there is no such port"
        if isinstance(error, OSError) and error.errno:
            why = os.strerror(error.errno).lower()
        raise InputError(f"cannot serve on port {port}: {why}") from error


@contextlib.contextmanager
def relayed(listener: socket.socket, home: Path) -> Iterator[None]:
    """Join each client of the listener to a connection from the run in `home`, until the block ends."""
    with socket.socket(socket.AF_UNIX) as inside:
        folder = os.open(home, os.O_RDONLY)
        try:
            inside.bind(f"/proc/self/fd/{folder}/serve.socket")  # a socket's path must be short
        finally:
            os.close(folder)
        inside.listen()
        threading.Thread(target=_join, args=(listener, inside), daemon=True).start()
        try:
            yield
        finally:
            for waiting in (listener, inside):
                with contextlib.suppress(OSError):
                    waiting.shutdown(socket.SHUT_RDWR)  # which ends its `accept`


def _join(listener: socket.socket, inside: socket.socket) -> None:
    with contextlib.suppress(OSError):
        server = inside.accept()[0]
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(
            f"The simulated server is up at {address}\nCtrl-C ends it, and shows its requests.",
            file=sys.stderr,
            flush=True,
        )
        while True:
            with contextlib.ExitStack() as waiting:
                waiting.enter_context(server)
                client = listener.accept()[0]
                waiting.pop_all()
            threading.Thread(target=_converse, args=(client, server), daemon=True).start()
            server = inside.accept()[0]


def _converse(client: socket.socket, server: socket.socket) -> None:
    with client, server, contextlib.suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.sendall(b"!")
        asking = threading.Thread(target=_copy, args=(client, server), daemon=True)
        asking.start()
        _copy(server, client)
        asking.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while piece := source.recv(1 << 16):
            target.sendall(piece)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
