"""Tie a recording to the source that made it, so that it cannot outlive a change to that source."""

from __future__ import annotations

import ast
import hashlib
import re
from pathlib import Path

from diagtools.analysis.matching.catalogue import file_of, get_failure
from diagtools.tasks.bench.subjects import FLASHINFER, get_subject
from diagtools.util.locations import PACKAGE_FOLDER

KEY = "source_sha256"
_ROOT = Path(PACKAGE_FOLDER).parent
# What decides a result on a GPU. The harness around it also runs in the tests, on a CPU.
_OF_A_SCENARIO = re.compile(
    r"""diagtools\.(?: failures\.\w+\.\w+
                     | harness\.(?:timings\.\w+ | gpu\.(?!rank)\w+ | jit_sandbox | made_up_gpu | mamba_graphs)
                     | facts\.(?:model_shapes | hybrid_layout) )""",
    re.VERBOSE,
)
_IMPORT = re.compile(r"(?m)^\s*from (diagtools[\w.]*) import (\([^)]*\)|.*)$")


def source_of_reproducer(failure_id: str) -> str:
    """Return the fingerprint of a failure's GPU reproducer."""
    failure = get_failure(failure_id)
    assert failure.gpu_scenario
    settings = {name: value for name, value in vars(failure.gpu_scenario).items() if name != "contrast"}
    return fingerprint(file_of(failure, "gpu_reproducer.py"), sorted(settings.items()))


def source_of_timing(name: str) -> str:
    """Return the fingerprint of the code that a timing runs."""
    return fingerprint(Path(PACKAGE_FOLDER, "harness", "timings", f"{get_subject(name).module}.py"), FLASHINFER)


def fingerprint(script: Path, settings: object) -> str:
    """Return a hash of a script, the GPU code that it imports, and its settings.

    Comments, and where a file lies, do not count.
    """
    digests = sorted(_digest(_without_comments_and_our_imports(file)) for file in files_of(script))
    return _digest("\n".join([*digests, repr(settings)]))


def files_of(script: Path) -> set[Path]:
    """Return a script and the files of ours that can change its result."""
    found, waiting = set(), [script]
    while waiting:
        file = waiting.pop()
        if file in found or not file.is_file():
            continue
        found.add(file)
        source = file.read_text(encoding="utf-8")
        modules = re.findall(r"diagtools(?:\.\w+)+", source)
        modules += [f"{home}.{name}" for home, names in _IMPORT.findall(source) for name in re.findall(r"\w+", names)]
        waiting += [_ROOT / f"{name.replace('.', '/')}.py" for name in modules if _OF_A_SCENARIO.fullmatch(name)]
    return found


def _without_comments_and_our_imports(file: Path) -> str:
    source = _IMPORT.sub("", _without_docstrings(file.read_text(encoding="utf-8")))
    return "\n".join(line for line in source.splitlines() if line.strip() and not line.lstrip().startswith("#"))


def _without_docstrings(source: str) -> str:
    docstring_lines: set[int] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            docstring = node.body[0]
            docstring_lines.update(range(docstring.lineno, (docstring.end_lineno or docstring.lineno) + 1))
    return "\n".join(line for number, line in enumerate(source.split("\n"), start=1) if number not in docstring_lines)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
