"""`--verbose`: show what the package logs. People paste this into issues, so it is redacted like any other output."""

from __future__ import annotations

import contextlib
import logging
import platform
from collections.abc import Iterator

from diagtools._version import __version__
from diagtools.facts.redact import Redactor
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.util.text import printable

_log = logging.getLogger(__name__)


class _SafeFormatter(logging.Formatter):
    def __init__(self, redactor: Redactor | None) -> None:
        super().__init__("[%(relativeCreated)6.0f ms] %(module)s: %(message)s")
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        line = printable(super().format(record))
        return self._redactor.text(line) if self._redactor else line


@contextlib.contextmanager
def logging_to_stderr(*, redact: bool) -> Iterator[None]:
    """Print everything that the `diagtools` logger gets, for as long as the block runs."""
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter(redactor_for_this_machine() if redact else None))
    logger = logging.getLogger("diagtools")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        _log.debug("diagtools %s on Python %s", __version__, platform.python_version())
        yield
    except Exception:
        _log.debug("the command stopped", exc_info=True)
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
