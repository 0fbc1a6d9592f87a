"""Stacks that come with no exception: faulthandler's at a signal, and gdb's. Both list the innermost frame first."""

from __future__ import annotations

import re

from diagtools.facts.logged_error import Frame
from diagtools.ingest.parse.log.frames import package_path
from diagtools.util.lazy_pattern import lazy_pattern

WORDS = ("Current thread 0x", "#0  ")  # one of these starts each
# Current thread 0x00007f0000002740 (most recent call first):
CRASHING_THREAD = lazy_pattern(r"Current thread 0x[0-9a-f]+ (?:\[[^\]]{1,40}\] )?\(most recent call first\):")
_PYTHON_FRAME = lazy_pattern(r'File "(?P<path>[^"]{1,1000})", line (?P<line>\d{1,9}) in(?: (?P<function>\S+))?')
_GDB_FRAME = lazy_pattern(
    r"""\#\d{1,4}[ ]+ (?:0x[0-9a-f]+[ ]in[ ])? (?P<function>\S.{0,2000}?) [ ]\( .{0,2000}? \)
        (?: [ ]from[ ](?P<library>\S+) | [ ]at[ ](?P<source>\S+):(?P<line>\d{1,9}) )?""",
    re.VERBOSE,
)


def python_frame(text: str) -> Frame | None:
    """Return the frame on a line of faulthandler's stack, or None if the line has none.

    >>> python_frame('File "/opt/site-packages/flashinfer/norm.py", line 30 in rmsnorm')
    Frame(file='flashinfer/norm.py', line=30, function='rmsnorm', code=None)
    """
    found = _PYTHON_FRAME.fullmatch(text)
    return Frame(package_path(found["path"]), int(found["line"]), found["function"] or "<module>") if found else None


def gdb_frame(text: str) -> Frame | None:
    """Return the frame on a line of gdb's backtrace, or None if the line has none.

    Its file is the bare name of the library or the source file.

    >>> gdb_frame("#2  0x00007f000000ae06 in cublasLtMatmul () from /usr/local/cuda/lib64/libcublasLt.so.13")
    Frame(file='libcublasLt.so.13', line=0, function='cublasLtMatmul', code=None)
    """
    found = _GDB_FRAME.fullmatch(text) if len(text) < 4000 else None
    if found is None:
        return None
    file = (found["library"] or found["source"] or "?").rpartition("/")[2]
    # Without a template's arguments and the type of its result.
    name = re.split(r"[<(]", found["function"].replace("(anonymous namespace)::", ""))[0].rpartition(" ")[2]
    return Frame(file, int(found["line"] or 0), name or "??")
