"""A traceback's frame, as Python, IPython, pytest and rich print it."""

from __future__ import annotations

import re

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.facts.logged_error import Frame
from diagtools.util.lazy_pattern import lazy_pattern

# One of these is in the first line of every frame.
WORDS = ("File ", '", line ', ".py in ", ".py:", "Cell In", "<ipython-input")
_PYTHON = lazy_pattern(
    r"""(?: File[ ]"
          | (?:(?:i?l)?e)? [ ]? "           # cut within `File`
          | (?=[^\s"]{1,1000}\.py",[ ])     # cut within the path
        )
        (?P<path>[^"]{1,1000}) ",[ ]line[ ] (?P<line>\d{1,9})
        (?: ,[ ]in (?:[ ](?P<function>\S+))? )? $""",
    re.VERBOSE,
)
_PATH = r"(?P<path>[^\s\"]{1,1000}\.py)"
_LINE = r"(?P<line>\d{1,9})"
_FUNCTION = r"(?P<function>[\w<>]+)"
_OTHER_FORMS = (
    # IPython 8: File /src/a.py:20, in Core.step(self)
    re.compile(rf"File {_PATH}:{_LINE}(?:, in (?:[\w.<>]{{1,300}}\.)?{_FUNCTION}.*)?"),
    # IPython 7 and Colab, where the line's number comes with its arrow: /src/a.py in step(self)
    re.compile(rf"{_PATH} in {_FUNCTION}(?:\(.*)?"),
    # pytest and rich: /src/a.py:20: in step
    re.compile(rf"(?:[│┃] )?{_PATH}:{_LINE}:? in {_FUNCTION}(?: *[│┃])?"),
    # A notebook's cell: Cell In[3], line 2
    re.compile(rf"(?P<path>Cell In ?\[\d+\]|<ipython-input-[\w-]+>)(?:, line {_LINE}| in .*)"),
)
# IPython and rich show the lines around the one that ran.
LISTING = lazy_pattern(
    r"(?:[│┃] )?(?P<arrow>-+>|❱)? {0,9}(?P<number>\d{1,6})(?: (?P<code>.*)|$)"  # ---> 20     self.load()
    r"|\(\.\.\.\)"  # lines left out
    r"|[│┃][ ─]*[│┃]$|[╰╭]─"  # rich's box
)
_STDLIB = lazy_pattern(r"/python\d\.\d+/")
CELL = "<cell>"


def read_frame(text: str) -> tuple[Frame, bool] | None:
    """Return the frame on a line and whether a numbered listing of its source follows, or None if it has no frame.

    >>> read_frame('File "/venv/site-packages/vllm/v1/engine/core.py", line 20, in step')
    (Frame(file='vllm/v1/engine/core.py', line=20, function='step', code=None), False)
    >>> read_frame("File /venv/site-packages/vllm/v1/engine/core.py:20, in Core.step(self)")
    (Frame(file='vllm/v1/engine/core.py', line=20, function='step', code=None), True)
    >>> read_frame("Cell In[3], line 2")
    (Frame(file='<cell>', line=2, function='<module>', code=None), True)
    """
    if frame := _PYTHON.match(text):
        file = package_path(frame["path"])
        function = frame["function"] or "<module>"
        # Outside a code block, Markdown swallows <module> and the underscores of __init__.
        if function == "init" and file.startswith(ENGINE_MODULES):
            function = "__init__"
        return Frame(re.sub(r"/init\.py$", "/__init__.py", file), int(frame["line"]), function), False
    for form in _OTHER_FORMS:
        if frame := form.fullmatch(text):
            parts = frame.groupdict()
            file = package_path(parts["path"]) if parts["path"].endswith(".py") else CELL
            has_listing = ": in " not in text  # pytest prints none
            return Frame(file, int(parts.get("line") or 0), parts.get("function") or "<module>"), has_listing
    return None


def package_path(path: str) -> str:
    """Return a file's path from its package down, or its bare name if the path shows no package."""
    path = path.replace("\\", "/")
    if "-packages/" in path:
        return path.rpartition("-packages/")[2].rpartition(".egg/")[2]
    parts = path.split("/")
    starts = [position for position, part in enumerate(parts[:-1]) if part in _CHECKOUTS]
    if starts and not _STDLIB.search(path):
        return "/".join(parts[starts[-1] :])  # the last, since a checkout repeats the name
    return path if path.startswith(("torch/", "triton/", "<")) else parts[-1]


_CHECKOUTS = (*ENGINE_MODULES, "vllm_ascend", "vllm_gaudi", "tpu_inference")
