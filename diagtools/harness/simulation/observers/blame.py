"""Whose error it is: did a made-up value reach the line that raised it?"""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from diagtools.harness.simulation.import_hooks import LEFT_OUT
from diagtools.harness.simulation.machine.inert import StandIn
from diagtools.harness.simulation.observers import data_flow, made_up
from diagtools.harness.simulation.observers.frame_facts import is_ours, is_torchs, lines_in, package_of, short

# Only so many are searched. A made-up value that was stored long before, or came from another process, can be missed.
_MOST_FRAMES = 4
_DOWNLOADERS = ("openai_harmony", "tiktoken_ext", "requests", "httpx", "urllib3")
# How torch names the tensors that stand in for a GPU's, where its function is one that our mode does not see.
_OUR_TENSORS = re.compile(r"""["']meta["']|'Meta' backend|device meta\b|meta tensor|storage that is not resizable""")
# A line of ours that only hands over to upstream's code calls it by one of these names, or says so in a comment.
_HANDS_OVER = re.compile(r"\b(?:original|func|function|eager|usual|exec_module)\(|# upstream's|raise RefusedArguments")
# The model's files that were made up, each with a pattern for the modules whose code and classes hold them.
MADE_UP_FILES: dict[str, str] = {}


@dataclass
class Blame:
    """What is known of an error's cause. With neither `ours` nor `doubt`, it is upstream's."""

    ours: str | None = None  # the simulation caused it, so it is not the report's even if its words are
    doubt: str | None = None  # a made-up value came near it
    # The parent looks in these for the flags and the facts that it knows to be missing.
    names: set[str] = field(default_factory=set)  # all that the line depends on
    tested_names: set[str] = field(default_factory=set)  # those in the line itself, and in its conditions


def blame(error: BaseException) -> Blame:
    """Follow the values that led to an error."""
    found = Blame(ours=_plainly_ours(error))
    lines = [(frame, line) for frame, line in lines_in(error) if not is_ours(frame)]
    # A module's missing attribute and a wrong shape are errors on any torch.
    is_anywhere = vars(error).get("_is_of_shapes") or (lines and lines[-1][0].f_code.co_name == "__getattr__")
    if lines and is_torchs(lines[-1][0]) and not is_anywhere:
        found.doubt = "torch raised it, and this is not the release's torch"
    lines = [(frame, line) for frame, line in lines if package_of(frame) not in ("torch", *sys.stdlib_module_names)]
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in lines]
    if what := _what_handles(modules):
        found.doubt = f"it came while reading {what}, which is not the model's own"
    if any(name.startswith(tuple(made_up.BEHIND_THE_SCHEDULER)) for name in modules):
        found.doubt = "the worker had skipped steps of a long answer"
    callee = None
    for depth, (frame, line) in enumerate(reversed(lines[-_MOST_FRAMES:])):
        inputs = data_flow.inputs_of(frame.f_code.co_filename, line)
        if inputs is None:
            continue
        nodes = [*inputs.near, *inputs.far]
        found.names |= _parts_of_names(nodes)
        found.tested_names |= set() if depth else _parts_of_names(inputs.near)
        # In a caller, what was guessed inside the call that failed does not count.
        near = _guess_in(frame, inputs.near, but_in=callee)
        far = _guess_in(frame, inputs.far)
        callee = frame.f_code.co_name
        if near and near.is_a_lack and not depth:
            found.ours = found.ours or f"the simulation lacks {near.what}"
        if what := (near and near.what) or (far and far.what) or _made_up_value(frame, nodes):
            found.doubt = found.doubt or f"`{frame.f_code.co_name}` had a made-up answer for {what}"
        if not inputs.uses_parameters:
            break
    return found


def _parts_of_names(nodes: list[ast.AST]) -> set[str]:
    return {part for name in data_flow.names_in(nodes) for part in name.split(".")}


def _plainly_ours(error: BaseException) -> str | None:
    if why := vars(error).get("_ours"):
        return str(why)
    names_a_stand_in = re.search(r"<stand-in |\bStandIn\b|\bdiagtools\.harness\.", str(error))
    if names_a_stand_in or isinstance(getattr(error, "obj", None), StandIn):
        return "a simulated part was used as a value"
    if isinstance(error, RuntimeError) and _OUR_TENSORS.search(str(error)):
        return "a tensor is not a real one here"
    if isinstance(error, ModuleNotFoundError) and error.name in LEFT_OUT:
        return f"`{error.name}` is left out of the simulation"
    if isinstance(error, OSError) and error.errno is not None:
        return "it is about a file, a program or the network, none of which is the reporter's"
    owner = getattr(error, "obj", None)
    kind = owner if isinstance(owner, type) else type(owner)
    module = owner.__name__ if isinstance(owner, ModuleType) else kind.__module__
    if isinstance(error, ImportError):
        module = error.name or ""
    if module.partition(".")[0] == "diagtools":
        return "a simulated part lacks what was asked of it"
    if isinstance(owner, ModuleType | None) and module.partition(".")[0] in ("torch", "triton"):
        return f"this is not the release's {module.partition('.')[0]}"
    ours = [(frame, line) for frame, line in lines_in(error) if is_ours(frame)]
    if ours and not _only_passes_on(*ours[-1]):
        return "a simulated part raised it"
    if any(package_of(frame) in ("tvm_ffi", "ctypes") for frame, _ in lines_in(error)[-1:]):
        return "it needs a compiled module, and none is loaded"
    is_about_an_answer = getattr(error, "response", None) is not None or type(error).__name__ == "JSONDecodeError"
    if not is_about_an_answer and any(package_of(frame) in _DOWNLOADERS for frame, _ in lines_in(error)):
        return "it needs a download, and the simulation has no network"
    return _failed_import_named_by(error)


def _only_passes_on(frame: FrameType, line: int) -> bool:
    return bool(_HANDS_OVER.search(linecache.getline(frame.f_code.co_filename, line)))


def _failed_import_named_by(error: BaseException) -> str | None:
    """The engines pass over a model's file that does not import, and later say that its class is not supported."""
    names = set(re.findall(r"\b[A-Z]\w{5,}", str(error)))
    for file, cause in list(made_up.FAILED_IMPORTS.items()):
        if cause is error or not names:
            continue
        defined = re.findall(r"^class (\w+)", Path(file).read_text(encoding="utf-8"), re.MULTILINE)
        if names & set(defined) and (vars(cause).get("_ours") or not _is_version_skew(cause)):
            return f"`{short(file)}` could not be imported here ({type(cause).__name__}: {short(str(cause))[:200]})"
    return None


def _is_version_skew(error: BaseException) -> bool:
    """A name that a really installed library lacks, as it does for the reporter with the same versions."""
    name = getattr(error, "name", None) or ""
    return isinstance(error, ImportError) and name.partition(".")[0] == "transformers"


def _guess_in(frame: FrameType, nodes: list[ast.AST], but_in: str | None = None) -> made_up.Guess | None:
    file = frame.f_code.co_filename
    of_the_call = data_flow.lines_of(nodes[:1]) if but_in else ()
    by_line = [
        (made_up.ASKED_ON_LINE if line in of_the_call else made_up.BY_LINE).get((file, line))
        for line in sorted(data_flow.lines_of(nodes))
    ]
    by_call = [made_up.BY_FUNCTION.get(name) for name in sorted(data_flow.calls_in(nodes) - {but_in})]
    return next(filter(None, (*by_line, *by_call)), None)


def _made_up_value(frame: FrameType, nodes: list[ast.AST]) -> str | None:
    for name in sorted(data_flow.names_in(nodes)):
        if name == "torch.__version__":
            return "torch's version"
        first, *rest = name.split(".")
        value: Any = frame.f_locals.get(first, frame.f_globals.get(first))
        for attribute in rest:
            if what := _what_is_made_up(value):
                return what
            value = inspect.getattr_static(value, attribute, None)
        for item in value[:8] if type(value) in (list, tuple) else (value,):
            if what := _what_is_made_up(item):
                return what
    return None


def _what_is_made_up(value: Any) -> str | None:
    if isinstance(value, StandIn):
        return value.__qualname__.partition(".")[0]
    if kernel := inspect.getattr_static(value, "_shaped_for", None):
        return f"the result of {kernel}"
    if type(value).__module__.startswith("diagtools."):
        return "the simulated GPU"
    return _what_handles([kind.__module__ for kind in type(value).__mro__])


def _what_handles(modules: list[str]) -> str | None:
    found = (what for what, pattern in MADE_UP_FILES.items() if any(re.search(pattern, name) for name in modules))
    return next(found, None)
