"""Go on when nobody reads what is printed, as after `| head -1`."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TextIO


class _Forgiving:
    """A stream that keeps its first error, and does not raise it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        with self._keeping_the_error():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._keeping_the_error():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextlib.contextmanager
    def _keeping_the_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error
            drop_what_cannot_be_written(self._stream)


@contextlib.contextmanager
def surviving_the_reader(*, also_of_stdout: bool) -> Iterator[None]:
    """Let the block finish its work though standard error, and perhaps standard output, is closed or full.

    An error of standard output is raised afterwards, since a result was lost. Progress is not worth an error.
    """
    with contextlib.ExitStack() as stack:

        def forgiving(stream: TextIO | None) -> Any:
            if stream is None:
                stream = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123
                # It has taken the closed stream's number. A notebook's kernel does not start without that stream.
                os.set_inheritable(stream.fileno(), True)
            return _Forgiving(stream)

        stdout = forgiving(sys.stdout)
        if also_of_stdout:
            stack.enter_context(contextlib.redirect_stdout(stdout))
        stack.enter_context(contextlib.redirect_stderr(forgiving(sys.stderr)))
        try:
            yield
        finally:
            if also_of_stdout:
                stdout.flush()
    if stdout.error:
        raise stdout.error


def drop_what_cannot_be_written(stream: TextIO | None) -> None:
    """Else Python tries again as it exits, and prints a traceback."""
    if stream is None:
        return
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
