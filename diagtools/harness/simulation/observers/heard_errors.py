"""Hear every error that the engine prints or logs, in any process or thread, and tell the parent whose it is."""

from __future__ import annotations

import argparse
import http
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, Literal, NoReturn

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.observers.blame import blame
from diagtools.harness.simulation.observers.frame_facts import (
    as_data,
    is_a_scripts,
    is_ours,
    is_torchs,
    lines_in,
    short,
)
from diagtools.harness.simulation.patching import around

_LONGEST_MESSAGE, _LONGEST_CHAIN = 4000, 8
Fate = Literal[
    "failed",  # logged as an error, or not caught
    "handled",  # the engine warned and went on
    "refused",  # the engine made an answer of 4xx from it
    "passed-over",  # we went on
    "ended-script",
]


class RefusedArgumentsError(SystemExit):
    """argparse would have printed this message and exited."""


def listen() -> None:
    """An engine catches its errors and logs them, so none would reach us as an exception."""
    make_record = logging.getLogRecordFactory()

    def record_of(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if record.levelno >= logging.WARNING:
            error = record.exc_info[1] if isinstance(record.exc_info, tuple) else sys.exc_info()[1]
            if isinstance(error, Exception):
                heard(error, "failed" if record.levelno >= logging.ERROR else "handled", record)
        return record

    logging.setLogRecordFactory(record_of)

    @around(traceback, "print_exception")  # which is how a process of `multiprocessing` ends
    def printed(original: Callable[..., Any], kind: Any, *args: Any, **kwargs: Any) -> None:
        error = next((value for value in (kind, *args) if isinstance(value, Exception)), None)
        if error:
            heard(error, "failed")
        original(kind, *args, **kwargs)

    @around(threading, "excepthook")
    def thread_died(original: Callable[..., Any], ended: Any) -> None:
        if isinstance(ended.exc_value, Exception):
            heard(ended.exc_value, "failed")
        original(ended)

    @after_import("starlette.responses")
    def responses(module: Any) -> None:
        # A server answers first and logs later, if at all.
        @around(module.Response, "__init__")
        def answer(original: Callable[..., Any], response: Any, *args: Any, **kwargs: Any) -> None:
            original(response, *args, **kwargs)
            error = sys.exc_info()[1]
            if response.status_code >= http.HTTPStatus.BAD_REQUEST and isinstance(error, Exception):
                heard(error, "refused" if response.status_code < http.HTTPStatus.INTERNAL_SERVER_ERROR else "failed")

    def error(parser: argparse.ArgumentParser, message: str) -> NoReturn:
        raise RefusedArgumentsError(message)

    argparse.ArgumentParser.error = error  # type: ignore[method-assign,assignment]


def heard(error: BaseException, fate: Fate, record: logging.LogRecord | None = None) -> None:
    """Tell the parent of an error, unless it was told already with the same fate."""
    if vars(error).get("_fate") in (fate, "ended-script"):
        return
    vars(error)["_fate"] = fate
    warning = short(record.getMessage()[:_LONGEST_MESSAGE]) if record and fate == "handled" else None
    ledger.tell(error={**describe(error), "fate": fate, "warning": warning, "request": ledger.SHARED.request})
    if fate == "failed" and not ledger.SHARED.failed:
        ledger.SHARED.failed = os.getpid()


def describe(error: BaseException) -> dict[str, Any]:
    """Return an error as data, with the errors that it was raised from."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and len(chain) < _LONGEST_CHAIN:
        chain.append(cause)
    described = [_one(link) for link in chain]
    blamed = [blame(link) for link in chain]
    upstream = [frame for frame, _ in lines_in(error) if not (is_ours(frame) or is_torchs(frame))]
    return {
        **described[0],
        "causes": described[1:],
        "ours": next((one.ours for one in blamed if one.ours), None),
        "doubt": next((one.doubt for one in blamed if one.doubt), None),
        "names": sorted({name for one in blamed for name in one.names}),
        "tested_names": sorted({name for one in blamed for name in one.tested_names}),
        "is_of_an_import": any(isinstance(link, ImportError) for link in chain)
        or any(frame.f_code.co_name == "<module>" and not is_a_scripts(frame) for frame in upstream[-1:]),
    }


def _one(error: BaseException) -> dict[str, Any]:
    # A GPU and the compiler's tracer have different words for the same wrong shape.
    other_words = vars(error).get("_as_traced")
    return {
        "type": "SystemExit" if isinstance(error, SystemExit) else type(error).__name__,
        "message": short(str(error)[:_LONGEST_MESSAGE]),
        "other_message": other_words and short(other_words[:_LONGEST_MESSAGE]),
        "frames": as_data(lines_in(error)),
    }
