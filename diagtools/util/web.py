"""What every request needs: the system's certificates, a limit on a crawling answer, and a failure's cause in words."""

from __future__ import annotations

import http.client
import io
import re
import socket
import ssl
import time
from typing import Any

import requests
import truststore
from requests.adapters import HTTPAdapter

_SLOWEST_BYTES_A_SECOND = 4000


class _Paced(io.RawIOBase):
    """A socket's time-out starts anew with each byte, so it never stops a server that sends one a second."""

    def __init__(self, raw: io.RawIOBase, patience: float) -> None:
        self._raw, self._seconds_left = raw, patience

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if self._seconds_left < 0:
            raise TimeoutError("the answer comes too slowly")
        started = time.monotonic()
        size = self._raw.readinto(buffer)
        self._seconds_left += (size or 0) / _SLOWEST_BYTES_A_SECOND - (time.monotonic() - started)
        return size

    def close(self) -> None:
        self._raw.close()
        super().close()


class _PacedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        if patience := sock.gettimeout():
            self.fp = io.BufferedReader(_Paced(self.fp.detach(), patience))


class Adapter(HTTPAdapter):
    """A transport for requests that gives up on a very slow answer.

    With `system_trust` the operating system's certificates count too, as they do for pip.
    """

    def __init__(self, *, system_trust: bool, **options: Any) -> None:
        self._tls: dict[str, Any] = (
            {"ssl_context": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)} if system_trust else {}
        )
        super().__init__(**options)

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        """Make the pools for direct connections, with our certificates."""
        super().init_poolmanager(*args, **(self._tls | kwargs))

    def proxy_manager_for(self, proxy: str, **kwargs: Any) -> Any:
        """Return the pools for a proxy, with our certificates."""
        return super().proxy_manager_for(proxy, **self._tls, **kwargs)

    def cert_verify(self, conn: Any, *args: Any, **kwargs: Any) -> None:
        """Add the speed limit to a pool. Only this hook is given every pool before it connects."""
        super().cert_verify(conn, *args, **kwargs)  # type: ignore[no-untyped-call]
        if conn.ConnectionCls.response_class is not _PacedResponse:
            conn.ConnectionCls = type("PacedConnection", (conn.ConnectionCls,), {"response_class": _PacedResponse})


def new_session() -> requests.Session:
    """Return a session that has our transport, with the system's certificates."""
    session = requests.Session()
    session.mount("https://", Adapter(system_trust=True))
    session.mount("http://", Adapter(system_trust=False))
    return session


def describe_failure(error: Exception, certificates: str = "pip's cert setting") -> str:
    """Return why a request failed, without the URL, which may contain a login or a private host."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    # While a body is read, requests calls a time-out a ConnectionError.
    if isinstance(error, requests.ConnectionError) and "Read timed out" in str(error):
        return "timed out"
    for kind, words in (
        (requests.exceptions.SSLError, f"its certificate is not trusted; see {certificates}"),
        (requests.exceptions.ProxyError, "the proxy refused or did not answer"),
        (requests.Timeout, "timed out"),
        (requests.exceptions.RetryError, "it keeps answering with a server error"),
        (requests.exceptions.ChunkedEncodingError, "the transfer broke off"),
        (requests.ConnectionError, "no connection"),
    ):
        if isinstance(error, kind):
            return words
    return re.sub(r"\w+://\S+", "the server", str(error).partition("\n")[0])
