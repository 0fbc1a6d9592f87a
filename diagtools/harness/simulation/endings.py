"""How a run ended, and whether a stand-in may have caused that."""

from __future__ import annotations

import contextlib
import dis
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from diagtools.harness.simulation import ledger

_OURS = str(Path(__file__).resolve().parents[2])
_LONGEST_MESSAGE = 4000
# What our confinement, a missing library or a meta tensor leaves in a message.
_OUR_WORDS = re.compile(
    r"the simulation|<stand-in|StandIn|\bmeta\b|\bMeta\b|not compiled with CUDA|'CUDA' backend"
    r"|_HOST_IP|VLLM_PLUGINS|_OFFLINE|skip.tokenizer.init"  # what we set
    r"|\.so\b|common_ops|libcud"  # what we left out
)


class RefusedArgumentsError(Exception):
    """argparse would have printed this message and exited."""


@contextlib.contextmanager
def reporting_the_end() -> Iterator[None]:
    """Run the block, tell the parent how it ended, and exit without waiting for the engine's threads."""
    try:
        yield
    except BaseException as error:
        fail(error)
    finish(finished=True)


def fail(error: BaseException) -> NoReturn:
    """End this process, and report the error that ended it."""
    traceback.print_exception(error)
    finish(error=describe(error))


def finish(**entry: Any) -> NoReturn:
    """End this process with a last entry."""
    ledger.tell(**entry)
    sys.stderr.flush()
    os._exit(0)


def describe(error: BaseException) -> dict[str, Any]:
    """Return an error as data, with the errors that it was raised from."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and len(chain) < 8:
        chain.append(cause)
    described = [_one(link) for link in chain]
    return {
        **described[0],
        "causes": described[1:],
        "ours": next(filter(None, map(_why_ours, chain)), None),
        "doubt": next(filter(None, map(_why_doubtful, chain)), None),
        "deliberate": is_deliberate(error),
        "after_kernels": ledger.STATE.kernel_calls > ledger.STATE.kernel_calls_before_stage,
    }


def is_deliberate(error: BaseException) -> bool:
    """Say whether a `raise` or an `assert` outside our code and torch's made the error."""
    if isinstance(error, RefusedArgumentsError) or type(error).__module__.startswith("pydantic"):
        return True
    last = _entries(error)[-1]
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and not code.co_filename.startswith(_OURS) and not _short(code.co_filename).startswith("torch/")


def _one(error: BaseException) -> dict[str, Any]:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OURS)]
    return {
        "type": "SystemExit" if isinstance(error, RefusedArgumentsError) else type(error).__name__,
        "message": _short(str(error)[:_LONGEST_MESSAGE]),
        "frames": [[_short(frame.filename), frame.lineno, frame.name, frame.line] for frame in frames],
    }


def _why_ours(error: BaseException) -> str | None:
    """Return how the simulation caused the error. Such an error is never the report's, even with the same words."""
    message, state = str(error), ledger.STATE
    if _OUR_WORDS.search(message):
        return "the error is about a stand-in"
    names = set(re.findall(r"\b[A-Z]\w{5,}", message))
    for file, cause in state.failed_imports.items():
        if names & set(re.findall(r"^class (\w+)", Path(file).read_text(encoding="utf-8"), re.MULTILINE)):
            return f"`{_short(file)}` could not be imported here ({_short(cause)})"
    return None


def _why_doubtful(error: BaseException) -> str | None:
    """Return which stand-in had a say in the function that raised, if one had."""
    state = ledger.STATE
    upstream = [entry.tb_frame.f_code for entry in _entries(error)]
    for code in [code for code in upstream if not code.co_filename.startswith(_OURS)][-1:]:
        if code in state.guesses_by_caller:
            return f"`{code.co_name}` had an answer from a stand-in for {state.guesses_by_caller[code]}"
    return None


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _short(text: str) -> str:
    """Name files from their package on, since the folders above are this machine's."""
    for folder in sorted([*sys.path, _OURS, os.environ["HOME"]], key=len, reverse=True):
        text = text.replace(f"{folder}{os.sep}", "")
    return text
