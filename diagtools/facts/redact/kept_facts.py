"""What stays of a report's facts. Patterns always miss something, so text stays only if we can tell what it is.

A field that is not named here gets the strictest treatment, so a new one is safe from the start.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.facts.fact import Fact, Place, Quote
from diagtools.facts.launch import is_variable
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.redact.file_names import is_a_plain_name, without_additions
from diagtools.facts.redact.finder import Span, span_of
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.kept_settings import private_in_a_setting
from diagtools.facts.redact.private_paths import LIBRARY_FILE
from diagtools.facts.redact.prompts import is_someones_words
from diagtools.facts.redact.replacing import Alias, merged, replaced
from diagtools.facts.redact.strange_words import all_strange_words, names_in_a_message
from diagtools.facts.redact.value_bounds import line_before
from diagtools.facts.redact.value_looks import is_an_id
from diagtools.facts.redact.visit_strings import map_strings
from diagtools.facts.redact.vocabulary import is_known
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.facts.system import System
from diagtools.facts.topology import Topology

# A name in quotes in one of these is a name in code.
_ABOUT_CODE = ("AttributeError", "ImportError", "ModuleNotFoundError", "NameError", "TypeError")
_BESIDE_THE_PACKAGE = r"\w+/(?:examples?|scripts?|tools|users?|projects?)/"
_COMMENT = r""" #(?: [^"']*$|(?<=  #).*)"""
_REACH = 1000  # of a signature, on either side of a word
_REMARK = re.compile(r"(?:^| )\(|, | - | # ")
_CODE_SPAN = re.compile(r"(?<=`)(?P<inside>[^`]+?)(?P<line>:\d+)?(?=`)")


class ReadByRules(NamedTuple):
    """What the rules need of a report. A plug-in's rule may look for words that no engine uses."""

    signatures: Sequence[Signature] = ()
    settings: Collection[str] = ()


def input_name(name: str, alias: Alias) -> str:
    """Return the name of an input file, or its alias unless it is plain."""
    if is_a_plain_name(name):
        return name
    file = without_additions(name)
    return alias("file", file) + name[len(file) :]


def kept_facts(report: Report, alias: Alias, read_by_rules: ReadByRules) -> Report:
    """Return the report with an alias in place of all that is not known to be harmless."""
    return _Keeper(report, alias, read_by_rules).whole()


class _Keeper:
    def __init__(self, report: Report, alias: Alias, read_by_rules: ReadByRules) -> None:
        self._report, self._alias = report, alias
        self._files = {name: input_name(name, alias) for name in report.sources}
        self._read_by_rules = read_by_rules
        # An error often repeats a name or a value that stays in the launch, or names a package of its traceback.
        settings = {name: fact.value for name, fact in report.settings.items() if fact.value}
        values = {value.lower() for name, value in settings.items() if not self._private_in(name, value)}
        packages = {frame.package.lower() for error in report.errors for frame in error.frames if frame.package}
        self._public = values | packages | {name.lower() for name in report.settings}
        self._frames: dict[Frame, Frame] = {}  # every rank has the same ones

    def whole(self) -> Report:
        report = self._report
        by_type: dict[type, Callable[[Any, str], Any]] = {
            Place: self._place,
            Fact: self._setting,
            System: self._machine,
            Topology: self._machine,
            Error: self._error,
            Frame: self._frame,
            Quote: self._quote,
        }
        rest = map_strings(dataclasses.replace(report, sources=(), warnings=(), blamed=()), self._any, by_type)
        sources = tuple(map(self._files.__getitem__, report.sources))
        warnings = map(self._sentence, report.warnings)
        return dataclasses.replace(rest, sources=sources, warnings=tuple(warnings), blamed=report.blamed)

    def _hide(self, text: str, spans: list[Span]) -> str:
        return replaced(text, merged(spans), self._alias, 0, len(text))

    def _any(self, _: str | None, text: str) -> str:
        return self._hide(text, all_strange_words(text, self._public))

    def _message(self, text: str, *, quotes_code: bool = False) -> str:
        spans = names_in_a_message(text, self._public, quotes_code=quotes_code)
        hinted = [signature for signature in self._read_by_rules.signatures if spans and signature.is_hinted_in(text)]
        return self._hide(text, [span for span in spans if not any(_needs(one, text, span) for one in hinted)])

    def _sentence(self, sentence: str) -> str:
        """Our own words, which quote the report only as code."""
        pieces = re.split("(`+[^`]+`+)", sentence)
        for position in range(1, len(pieces), 2):
            quoted = _CODE_SPAN.search(pieces[position])
            if quoted and quoted["inside"] in self._files:
                pieces[position] = pieces[position].replace(quoted["inside"], self._files[quoted["inside"]], 1)
            else:
                pieces[position] = self._any(None, pieces[position])
        return "".join(pieces)

    def _place(self, place: Place, _: str = "") -> Place:
        if place.source not in self._files:
            self._files[place.source] = input_name(place.source, self._alias)
        source = self._files[place.source]
        return place if source == place.source else Place(source, place.line)

    def _private_in(self, name: str, value: str) -> list[Span]:
        is_read = is_variable(name) and name in self._read_by_rules.settings
        return private_in_a_setting(name, value, is_read_by_a_rule=is_read)

    def _setting(self, fact: Fact, name: str) -> Fact:
        value = fact.value and self._hide(fact.value, self._private_in(name, fact.value))
        place = fact.place and self._place(fact.place)
        note = fact.note and self._sentence(fact.note)
        if (value, place, note) == (fact.value, fact.place, fact.note):
            return fact
        return dataclasses.replace(fact, value=value, place=place, note=note)

    def _machine(self, machine: System | Topology, _: str) -> System | Topology:
        return map_strings(machine, self._product, {Place: self._place})

    def _product(self, name: str | None, text: str) -> str:
        """A version or a product's name stays as it is. A remark after it, or an error in its place, is a message."""
        if name and name.endswith("_import"):
            return self._message(text, quotes_code=True)
        if remark := _REMARK.search(text):
            return text[: remark.start()] + self._message(text[remark.start() :])
        return text

    def _quote(self, quote: Quote, _: str) -> Quote:
        return dataclasses.replace(quote, text=self._message(quote.text), place=self._place(quote.place))

    def _error(self, error: Error, _: str) -> Error:
        rest = dataclasses.replace(error, type=None, message="", raising_line=None)
        return dataclasses.replace(
            map_strings(rest, self._any, {Place: self._place, Frame: self._frame}),
            type=error.type,
            message=self._message(error.message, quotes_code=_quotes_code(error)),
            raising_line=error.raising_line and self._message(error.raising_line, quotes_code=True),
        )

    def _frame(self, frame: Frame, _: str) -> Frame:
        if frame not in self._frames:
            self._frames[frame] = self._own_frame(frame) or self._public_frame(frame)
        return self._frames[frame]

    def _public_frame(self, frame: Frame) -> Frame:
        """Only a string can hold what somebody added to a published file."""
        code = frame.code
        if code and ('"' in code or "'" in code):
            strings = [string.span() for string in compiled(r"""(["']).*?\1""").finditer(code)]
            found = names_in_a_message(code, self._public, quotes_code=frame.package in ENGINE_MODULES)
            found = [span for span in found if span.kind != "text" or is_someones_words(span.value)]
            code = self._hide(code, [span for span in found if any(a < span.start < b for a, b in strings)])
        return frame if code == frame.code else dataclasses.replace(frame, code=code)

    def _own_frame(self, frame: Frame) -> Frame | None:
        """Return a frame of the reporter's own code without its names, or None if the frame is a package's."""
        if frame.package not in (None, *ENGINE_MODULES) or compiled(LIBRARY_FILE).fullmatch(frame.file):
            return None
        # People keep their own scripts in an engine's checkout too.
        if frame.package and is_known(frame.file.split("/")[1]) and not compiled(_BESIDE_THE_PACKAGE).match(frame.file):
            return None
        private = [
            Span(*name.span(), "folder" if frame.file.startswith("/", name.end()) else "file", name[0])
            for name in compiled(r"[^/]+").finditer(frame.file.removesuffix(".py"))
            if not is_known(name[0]) or is_an_id(name[0]) or " " in name[0].removeprefix("<frozen ")
        ]
        code = frame.code
        if code:
            code = compiled(_COMMENT).sub("", code).rstrip()
            numbers = [span_of(number, "id", 0) for number in compiled(r"\b\d{7,}\b").finditer(code)]
            code = self._hide(code, [*numbers, *all_strange_words(code)])
        file, function = self._hide(frame.file, private), self._any(None, frame.function)
        return dataclasses.replace(frame, file=file, function=function, code=code)


def _quotes_code(error: Error) -> bool:
    """A missing key may be a weight or a model's type, and may as well be a user."""
    where = " ".join([error.message[:200], *(frame.file for frame in error.frames[-1:])])
    return error.type in _ABOUT_CODE or (
        error.type == "KeyError" and bool(re.search("weight|layer|config|model", where))
    )


def _needs(signature: Signature, text: str, span: Span) -> bool:
    """Return whether a signature would no longer find its line with an alias in this place."""
    before = line_before(text, span.start, _REACH).lstrip()
    after = text[span.end : span.end + _REACH].partition("\n")[0].rstrip()
    return bool(signature.search(before + span.value + after)) and not signature.search(f"{before}<name-1>{after}")
