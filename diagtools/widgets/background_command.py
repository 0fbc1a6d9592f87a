"""A job of a panel. Its commands get their own process, so the kernel stays free and Cancel stops all of it."""

from __future__ import annotations

import contextlib
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from diagtools.output.export.output_path import write_output
from diagtools.util.errors import InputError
from diagtools.util.interpreters import variables_that_find_us
from diagtools.util.text import code
from diagtools.widgets.controls import free_name

_INTERRUPTED = (128 + signal.SIGINT, -signal.SIGINT)  # JupyterLab's own stop button reaches the kernel's children


class CancelledError(Exception):
    """Ends a job that was cancelled, or whose report is no longer the panel's."""


class Job:
    """One press of a button, from its start to its end or its cancel."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped = False
        self.is_cancelled = False

    def cancel(self) -> None:
        """Stop the running command. It cleans up as after Ctrl-C."""
        self.is_cancelled = True
        self.stop_the_command()

    def go_on(self) -> None:
        """Raise `CancelledError` if the job was cancelled."""
        if self.is_cancelled:
            raise CancelledError

    def say(self, sentence: str) -> None:
        """Show how far the job is."""
        if not self.is_cancelled:
            self._say(sentence)

    def write_file(self, stem: Path, suffix: str, write: Callable[[Path], None]) -> str:
        """Have `write` make a file, and return a sentence that names it. After a cancel there is no file."""
        self.say("Writing…")
        with tempfile.TemporaryDirectory(prefix="diagtools-") as folder:
            draft = Path(folder, f"{stem.name}{suffix}")
            write(draft)
            self.go_on()
            path = free_name(stem, suffix)
            write_output(path, draft.read_text(encoding="utf-8"))
        return f"Wrote {code(os.path.relpath(path))}. Read it before you attach it."

    def call(self, doing: str, on_message: Callable[[Any], None], function: Callable[..., None], *given: Any) -> None:
        """Run one of `worker_jobs` with the `given` arguments. `on_message` gets all that it sends, as it comes."""

        def listen(stream: IO[bytes]) -> None:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):  # the exit status says why it ended
                while True:
                    on_message(pickle.load(stream))

        status, last = self._run(doing, ["diagtools.widgets.worker"], pickle.dumps((function, given)), listen)
        if status:
            raise InputError(last or f"it exited with status {status}")

    def stop_the_command(self) -> None:
        """End the running command with `CancelledError`. Unlike after `cancel`, the job can start another."""
        self._is_stopped = True
        if self._process:
            self._process.terminate()

    def results(self, doing: str, arguments: Sequence[str], given: object = None) -> list[Any]:
        """Run a diagtools command, and return the JSON documents that it prints. `given` is its input, as JSON data."""
        printed, _ = self.command(doing, [arguments[0], "--json", *arguments[1:]], given)
        return [json.loads(line) for line in printed.splitlines()]

    def command(self, doing: str, arguments: Sequence[str], given: object = None) -> tuple[str, str]:
        """Run a diagtools command. Return what it prints and, if its status is 1, its last message."""
        printed: list[bytes] = []
        stdin = json.dumps(given).encode()
        status, last = self._run(doing, ["diagtools", *arguments], stdin, lambda out: printed.append(out.read()))
        if status not in (0, 1) or (status == 1 and not any(printed)):
            raise InputError(last.removeprefix("diagtools: ") or f"it exited with status {status}")
        return b"".join(printed).decode(errors="replace"), last if status else ""

    def _run(
        self, doing: str, module: Sequence[str], given: bytes, listen: Callable[[IO[bytes]], None]
    ) -> tuple[int, str]:
        """Return the exit status, and the last line on standard error. Each such line is shown as progress."""

        def show_progress(stream: IO[bytes]) -> None:
            for line in filter(None, map(str.strip, io.TextIOWrapper(stream, "utf-8", errors="replace"))):
                last[0] = line
                self.say(f"{doing}: {code(line)}")

        self.say(f"{doing}…")
        self._is_stopped, last = False, [""]
        with tempfile.TemporaryFile() as stdin:
            stdin.write(given)
            stdin.seek(0)
            pipes: dict[str, Any] = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            with subprocess.Popen([sys.executable, "-m", *module], **pipes, env=variables_that_find_us()) as process:
                self._process = process
                assert process.stdout
                progress = threading.Thread(target=show_progress, args=(process.stderr,), daemon=True)
                progress.start()
                try:
                    self.go_on()  # a cancel may have come before there was a process to stop
                    listen(process.stdout)
                except BaseException:
                    if not self._is_stopped:  # a second signal would cut its cleaning up short
                        process.terminate()
                    raise
                finally:
                    process.stdout.close()  # or a worker could wait for ever to send its last message
                    progress.join()
        if self._is_stopped or process.returncode in _INTERRUPTED:
            raise CancelledError
        return process.returncode, last[0]
