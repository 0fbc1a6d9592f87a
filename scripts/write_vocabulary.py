"""Write the list of words that redaction takes for harmless, from the newest engines, torch and Python's library.

Authors, papers and sample prompts put people's names into that code too. So a word counts only where a name would not
stand: in the code of more than one file, or in lower case inside a sentence.
"""

from __future__ import annotations

import ast
import re
import sysconfig
import textwrap
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

from diagtools.engines.registry import ENGINES, SERVERS
from diagtools.engines.release_tables import newest_checked, table_path
from diagtools.facts.redact.vocabulary import SHORTEST_WORD, WORD_LIST, words_in
from diagtools.upstream.cache import get_release

_PACKAGE = Path(__file__).parents[1] / "diagtools"
_FEWEST_FILES, _LONGEST_WORD = 2, 24
_IN_A_SENTENCE = re.compile(r"(?<=[A-Za-z,] )[a-z]{3,}(?=[ ,.:;]\s?[A-Za-z\s])")
_CHOICE = re.compile(r"[\w+-]{1,60}")
# Words of drivers, compilers and the system, whose source is not read.
_ALSO = (
    "bond bookworm calloc cicc cudafe epyc fatbinary gaudi instinct jetson listcomp nginx nullopt orin quadro radeon "
    "retcode sigabrt sigbus sigsegv subscriptable uncorrectable xeon"
)
# Algorithms and samples are named after people.
_NAMES = (
    "adams albert alice anderson ann brown cai ethan eva isaac joe jun lin ming sam song taylor tran wei young yuan"
)
_NOT_THE_LIBRARY = re.compile(r"(?:^|/)(?:site-packages|tests?|testing|idlelib|turtledemo|lib2to3)/")


def _files() -> Iterator[tuple[str, str, bool]]:
    """Yield each file's path, its text, and whether it is an engine's."""
    for engine in ENGINES:
        release = get_release(engine.package, str(newest_checked(engine.package)))
        yield from ((path, release.read(path), True) for path in release.paths if path.endswith(".py"))
    for root in (Path(str(distribution("torch").locate_file("torch"))), Path(sysconfig.get_path("stdlib"))):
        for file in root.rglob("*.py"):
            path = file.relative_to(root).as_posix()
            if not _NOT_THE_LIBRARY.search(path):
                yield path, file.read_text(encoding="utf-8"), False


def _names_and_choices(source: str) -> tuple[set[str], set[str]]:
    """Return the names in a file's code, and its strings of one word, such as a backend's name."""
    names, choices = set(), set()
    for node in ast.walk(ast.parse(source)):
        for field in ("id", "attr", "name", "arg", "module"):
            if isinstance(name := getattr(node, field, None), str):
                names.add(name)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and _CHOICE.fullmatch(node.value):
            choices.add(node.value)
    return names, choices


def main() -> None:
    """Write the list."""
    files_with: Counter[str] = Counter()
    for path, source, is_an_engine in _files():
        names, choices = _names_and_choices(source)
        files_with.update(set(words_in(" ".join(names | choices))))
        # English, a module's name and an option's choice may well stand only once.
        files_with.update(_IN_A_SENTENCE.findall(source) * _FEWEST_FILES)
        has_options = is_an_engine and re.search(r"args|arg_|/config/|envs|environ", path)
        files_with.update(words_in(" ".join([path, *(choices if has_options else ())])) * _FEWEST_FILES)
    found = {word for word, files in files_with.items() if files >= _FEWEST_FILES} | set(_ALSO.split())
    for server in SERVERS.values():  # the options of older releases, and their defaults
        found.update(words_in(table_path(server.package, "defaults").read_text(encoding="utf-8")))
    # The words that we look for.
    for files in ("analysis/**/*.py", "rules/*.py", "failures/*/rule.py", "ingest/parse/**/*.py"):
        found.update(word for file in _PACKAGE.glob(files) for word in words_in(file.read_text(encoding="utf-8")))
    kept = sorted(word for word in found - set(_NAMES.split()) if SHORTEST_WORD <= len(word) <= _LONGEST_WORD)
    WORD_LIST.write_text(textwrap.fill(" ".join(kept), 120) + "\n", encoding="ascii")
    print(f"{WORD_LIST.name}: {len(kept)} words")


if __name__ == "__main__":
    main()
