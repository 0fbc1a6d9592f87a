"""Send requests to the simulated server, and tell the parent of each and of its answer."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.observers.frame_facts import short
from diagtools.harness.simulation.workload import fitting, probe

Listener = Callable[[http.client.HTTPResponse, bytes], None]  # gets no bytes at first, and then each piece
_LONGEST_TOLD, _MOST_TOLD, _PAUSE = 2_000_000, 200, 0.02
_BOOKS = threading.Lock()


class Server:
    """The simulated server, as a client sees it. Making one waits until it is up."""

    def __init__(self, port: int) -> None:
        while not ledger.SHARED.is_ready:
            time.sleep(_PAUSE)
        wait_for_port(port)
        ledger.enter("request")
        self._port, self._count = port, 0
        listed = self._answer({"method": "GET", "path": "/v1/models", "sent": ""})
        self.models: list[dict[str, Any]] = json.loads(listed["body"])["data"] if listed["status"] == 200 else []

    def send(self, request: dict[str, Any], listener: Listener | None = None) -> dict[str, Any]:
        """Send a request, or its copies at once, and return the worst answer."""
        request = {**request, "sent": fitting.fitted(request["sent"], [model["id"] for model in self.models])}
        with self._numbered() as number:
            told = {**request, "sent": request["sent"][:_LONGEST_TOLD], "status": None}
            tell(number, **{name: value for name, value in told.items() if name != "headers"})
            began, copies = time.monotonic(), request.get("copies", 1)
            with ThreadPoolExecutor(copies) as pool:
                answers = list(pool.map(lambda _: self._answer(request, listener), range(copies)))
            worst = max(answers, key=lambda answer: (answer["status"] is None, answer["status"], answer["is_cut"]))
            tell(number, **worst, seconds=round(time.monotonic() - began, 3))
        if worst["status"] is not None:
            ledger.SHARED.failed = 0  # whatever it logged, it has lived to answer
        return worst

    @contextlib.contextmanager
    def _numbered(self) -> Iterator[int]:
        """The engine's processes tell what they see under the number of the request, while there is only one."""
        shared = ledger.SHARED
        with _BOOKS:
            self._count += 1
            number = self._count
            shared.request = 0 if shared.waiting else number
            shared.waiting += 1
            shared.progress += 1
        try:
            yield number
        finally:
            with _BOOKS:
                shared.waiting -= 1

    def _answer(self, request: dict[str, Any], listener: Listener | None = None) -> dict[str, Any]:
        status, body, is_cut = None, bytearray(), False
        path = urllib.parse.quote(request["path"], safe="/?&=%:,+")
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            try:
                connection.request(request["method"], path, *_encoded(request))
                response = connection.getresponse()
                status = response.status
                if listener:
                    listener(response, b"")
                while piece := response.read1():
                    body += piece[: max(0, _LONGEST_TOLD - len(body))]
                    if listener:
                        listener(response, piece)
            except (OSError, http.client.HTTPException):
                is_cut = status is not None
        return {"status": status, "body": short(body.decode(errors="replace")), "is_cut": is_cut}


def send_all(job: dict[str, Any]) -> None:
    """Send the job's requests one after another, and end the run. If the server dies, the supervisor sees that."""
    server, workload = Server(job["port"]), job["workload"]
    context_length = next((model.get("max_model_len") for model in server.models), None)
    # After the reporter's requests, the probe shows whether the server has survived them.
    requests = [*workload["requests"], probe.chosen(), *probe.made_up(workload["made_up"], context_length)]
    if all(server.send(request)["status"] for request in requests):
        ledger.tell(is_finished=True)
        ledger.SHARED.is_over = True


def tell(number: int, **facts: Any) -> None:
    """Add to what the parent knows of a request. A server that is left up may get any number of them."""
    if 0 < number <= _MOST_TOLD:
        ledger.tell(exchange={"number": number, **facts})
    elif number:
        ledger.stand_in(f"nothing for the requests after the first {_MOST_TOLD}, which were answered and not kept")


def wait_for_port(port: int) -> None:
    """Return once the server accepts connections."""
    while True:
        time.sleep(_PAUSE)
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return


def _encoded(request: dict[str, Any]) -> tuple[bytes, dict[str, str]]:
    """A probe with a `file` is sent as a form, with a few bytes as that file."""
    body = json.loads(request["sent"]) if request.get("origin") == "probe" else {}
    if "file" not in body:
        headers = request.get("headers") or {"Content-Type": "application/json"}
        return request["sent"].encode(errors="surrogateescape"), headers
    heads = {name: f'name="{name}"' + ('; filename="probe.wav"' if name == "file" else "") for name in body}
    parts = [f"--part\r\nContent-Disposition: form-data; {heads[name]}\r\n\r\n{body[name]}\r\n" for name in body]
    return f"{''.join(parts)}--part--\r\n".encode(), {"Content-Type": "multipart/form-data; boundary=part"}
