"""A traceback's frame, as Python, IPython, pytest and rich print it."""

from __future__ import annotations

import re

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.facts.logged_error import Frame

# One of these is in the first line of every frame.
WORDS = ("File ", '", line ', ".py in ", ".py:", "Cell In", "<ipython-input")
_PYTHON = re.compile(
    # A paste may start within the line.
    r'(?:File "|(?:(?:i?l)?e)? ?"|(?=[^\s"]{1,1000}\.py", ))([^"]{1,1000})", line (\d{1,9})(?:, in(?: (\S+))?)?$'
)
_PATH = r"([^\s\"]{1,1000}\.py)"
_OTHERS = re.compile(
    rf"File {_PATH}:(\d{{1,9}})(?:, in (?:[\w.<>]{{1,300}}\.)?([\w<>]+).*)?"  # IPython 8
    rf"|{_PATH}() in ([\w<>]+)(?:\(.*)?"  # IPython 7 and Colab: the line's number comes with its arrow
    rf"|(?:[│┃] )?{_PATH}:(\d{{1,9}}):? in ([\w<>]+)(?: *[│┃])?"  # pytest and rich
    r"|(Cell In ?\[\d+\]|<ipython-input-[\w-]+>)(?:, line (\d{1,9})|() in .*)"
)
# IPython and rich show the lines around the one that ran.
LISTING = re.compile(
    r"(?:[│┃] )?(?P<arrow>-+>|❱)? {0,9}(?P<number>\d{1,6})(?: (?P<code>.*)|$)|\(\.\.\.\)|[│┃][ ─]*[│┃]$|[╰╭]─"
)
_STDLIB = re.compile(r"/python\d\.\d+/")
CELL = "<cell>"


def read_frame(text: str) -> tuple[Frame, bool] | None:
    """The frame, and whether a numbered listing of its source follows."""
    if frame := _PYTHON.match(text):
        file, function = package_path(frame[1]), frame[3] or "<module>"
        # Outside a code block, Markdown swallows <module> and the underscores of __init__.
        if function == "init" and file.startswith(ENGINE_MODULES):
            function = "__init__"
        return Frame(re.sub(r"/init\.py$", "/__init__.py", file), int(frame[2]), function), False
    other = _OTHERS.fullmatch(text)
    if other is None:
        return None
    path, number, *function = [group for group in other.groups() if group is not None]
    file = package_path(path) if path.endswith(".py") else CELL
    return Frame(file, int(number or 0), function[0] if function else "<module>"), ": in " not in text


def package_path(path: str) -> str:
    """A frame's file from its package down, or its bare name where no package shows."""
    path = path.replace("\\", "/")
    if "-packages/" in path:
        return path.rpartition("-packages/")[2].rpartition(".egg/")[2]
    parts = path.split("/")
    starts = [position for position, part in enumerate(parts[:-1]) if part in _CHECKOUTS]
    if starts and not _STDLIB.search(path):
        return "/".join(parts[starts[-1] :])  # the last, since a checkout repeats the name
    return path if path.startswith(("torch/", "triton/", "<")) else parts[-1]


_CHECKOUTS = (*ENGINE_MODULES, "vllm_ascend", "vllm_gaudi", "tpu_inference")
