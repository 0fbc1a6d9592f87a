"""An upload of any size. ipywidgets sends a file as one message, and Jupyter drops the connection at 10 MB."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import anywidget
import traitlets

from diagtools.ingest.read.report_files import MAX_BYTES

Uploaded = list[tuple[str, IO[bytes]]]


class ChunkedUpload(anywidget.AnyWidget):
    """An Upload button with progress and Cancel. It also takes a paste that is too long for the box beside it."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    most_bytes = traitlets.Int(MAX_BYTES).tag(sync=True)

    def __init__(self, on_upload: Callable[[Uploaded], None]) -> None:
        """`on_upload` gets each file's name and contents. The files are closed when it returns."""
        super().__init__()
        self._on_upload = on_upload
        self._files: Uploaded = []
        self.on_msg(lambda _, message, buffers: self.receive(message, buffers))

    def receive(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        """Take one message of the browser. It sends the next only after our answer, so memory stays small."""
        problem = None
        try:
            if message["event"] == "file":
                # It has no name, so the unredacted log is gone when it is closed or the kernel dies.
                self._files.append((message["name"], tempfile.TemporaryFile()))  # noqa: SIM115
            elif message["event"] == "chunk":
                self._files[-1][1].write(buffers[0])
            elif message["event"] == "done":
                for _, file in self._files:
                    file.seek(0)
                self._on_upload(self._files)
        except OSError as error:
            problem = error.strerror
        finally:
            if problem or message["event"] in ("reset", "done"):
                while self._files:
                    self._files.pop()[1].close()
            self.send({"problem": problem})
