"""Redact a whole log, notebook or JSON file, and change nothing else in it."""

from __future__ import annotations

import ast
import codecs
import contextlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

from diagtools.facts.redact import Redactor
from diagtools.facts.redact.finder import ALIAS
from diagtools.facts.redact.prompts import is_a_phrase
from diagtools.facts.redact.streaming import learn_log, write_log
from diagtools.ingest.read.decoding import encoding_of, errors_for
from diagtools.ingest.read.not_text import checked_text
from diagtools.ingest.read.report_files import held, is_one_document
from diagtools.ingest.read.stored_facts import FACTS_TAG, facts_cell_source

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_PROMPTS = ("prompt", "prompts", "content", "query")
_MARKUP = ("text/html", "image/svg+xml")
_TAG = re.compile(r"(<[^<>]*>)")
_INLINE_PICTURE = re.compile(r"(data:image/[\w+]+;base64,[A-Za-z0-9+/=]*)")


@dataclass(frozen=True)
class StillToDo:
    """What redacting cannot do for the user."""

    live_secret_lines: list[int]
    pictures: int = 0


def redact_file(chunks: Callable[[], Iterator[bytes]], label: str, redactor: Redactor, target: IO[bytes]) -> StillToDo:
    """Write the redacted file to `target`. Each call of `chunks` reads the file from its start."""
    start = next(chunks(), b"")
    checked_text(start, label)  # refuses what is empty or no text
    # Line ends, colour codes and bytes that are not UTF-8 come out as they went in.
    encoding = encoding_of(start).removesuffix("-sig")
    errors = errors_for(encoding)
    document = None
    if is_one_document(start):
        with contextlib.suppress(ValueError, RecursionError):  # one that is too large to hold is read as a log too
            document = json.loads(checked_text(held(chunks(), label), label))
    first = learn_log(redactor, codecs.iterdecode(chunks(), encoding, errors), guesses=document is None)
    if document is None:
        encode = codecs.getincrementalencoder(encoding)(errors).encode
        decoded = codecs.iterdecode(chunks(), encoding, errors)
        write_log(redactor, decoded, lambda text: target.write(encode(text)), first)
        return StillToDo(first.live_secret_lines)
    walker = _Document(redactor)
    target.write((json.dumps(walker.walk(document), indent=1, ensure_ascii=False) + "\n").encode(errors="replace"))
    return StillToDo(first.live_secret_lines, walker.pictures)


class _Document:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self.pictures = redactor, 0

    def walk(self, value: Any, name: str = "") -> Any:
        if name in _PICTURES:
            self.pictures += 1
            return value
        if isinstance(value, dict):
            return self._mapping(value, name)
        # A notebook stores one text as a list of its lines.
        is_text = name in ("source", "text") or "/" in name
        if isinstance(value, list) and is_text and all(isinstance(line, str) for line in value):
            return self.walk("".join(value), name).splitlines(keepends=True)
        if isinstance(value, list):
            # Among a command's arguments, a flag names the next one.
            return [
                self.walk(item, str(before) if _is_flag(before) and not _is_flag(item) else name)
                for before, item in pairwise([None, *value])
            ]
        if not isinstance(value, str):
            return value
        if name in _MARKUP:
            return self._markup(value)
        if name in _PROMPTS and is_a_phrase(value):
            return self._redactor.prompt(value)
        return self._redactor.text(value) if is_text else self._redactor.setting(name, value)

    def _mapping(self, mapping: dict[str, Any], name: str) -> dict[str, Any]:
        if isinstance(mapping.get("metadata"), dict) and "nbformat" in mapping:
            # Widget state holds whatever was typed or uploaded, and GitHub cannot show it.
            mapping = {**mapping, "metadata": {k: v for k, v in mapping["metadata"].items() if k != "widgets"}}
        if mapping.get("cell_type") == "code" and (source := self._facts_source(mapping)):
            return {**self._mapping({**mapping, "source": []}, name), "source": source.splitlines(keepends=True)}

        def name_of(key: str) -> str:
            # A stored fact is {"value": ...} under its name, and a package's value is a version.
            if name == "packages":
                return "version"
            if key != "value":
                return key
            return mapping["name"] if isinstance(mapping.get("name"), str) else name  # the first is Kubernetes' way

        return {self._redactor.text(key): self.walk(item, name_of(key)) for key, item in mapping.items()}

    def _facts_source(self, cell: dict[str, Any]) -> str | None:
        """Our own cell of facts, which is a Python literal and must stay one."""
        with contextlib.suppress(LookupError, TypeError, AttributeError, SyntaxError, ValueError, RecursionError):
            if FACTS_TAG in cell["metadata"]["tags"]:
                facts = self.walk(ast.literal_eval("".join(cell["source"]).partition("=")[2].strip()))
                return facts_cell_source(facts)
        return None

    def _markup(self, markup: str) -> str:
        """Redact HTML or SVG. Each alias is escaped, so that it does not become an element."""
        pieces = _INLINE_PICTURE.split(markup)
        self.pictures += len(pieces) // 2
        pieces[::2] = map(self._tags_and_text, pieces[::2])
        return "".join(pieces)

    def _tags_and_text(self, markup: str) -> str:
        pieces = enumerate(_TAG.split(markup))
        return "".join(self._tag(piece) if position % 2 else self._between_tags(piece) for position, piece in pieces)

    def _tag(self, tag: str) -> str:
        import html  # its table of entities would slow the start for every log

        clean = tag if " xmlns" in tag else self._redactor.text(tag)
        return ALIAS.sub(lambda alias: html.escape(alias[0]), clean)

    def _between_tags(self, text: str) -> str:
        import html

        plain = html.unescape(text)
        clean = self._redactor.text(plain)
        return text if clean == plain else html.escape(clean, quote=False)


def _is_flag(item: Any) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"--[\w-]+", item))
