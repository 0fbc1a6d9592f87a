"""The versions and GPUs that a reporter typed. They are found by what they name, in any layout, and only fill gaps.

>>> texts = ["**vLLM**: v0.26.0 on 8x A100 (80GB)", "It works with torch 2.8.0, but fails with torch==2.9.0."]
>>> typed = read_typed_facts([Line("report", number, text) for number, text in enumerate(texts, 1)])
>>> {name: fact.value for name, fact in typed.versions.items()}, len(typed.gpus), typed.gpus[0].name
({'vllm': '0.26.0', 'torch': '2.9.0'}, 8, 'A100')
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from diagtools.engines.registry import ANY_ENGINE, SERVERS
from diagtools.facts.fact import Fact
from diagtools.facts.system import Gpu, package_name
from diagtools.ingest.parse import prose
from diagtools.ingest.parse.dump_builder import version_on
from diagtools.ingest.parse.report_lines import Line

DRIVER = "driver"
T = TypeVar("T")
Said = Literal["fails", "plain", "doubted"]
_MOST_LINES, _LONGEST_LINE, _GPUS_OF_A_NODE = 2000, 600, 8
_IMAGES = {server.image: server.package for server in SERVERS.values()}
_NAME = rf"(?<![\w/.-])(?P<name>(?:py)?torch|transformers|triton|(?:{ANY_ENGINE})(?:[-_]python)?|driver|驱动)"
_VERSION = r"v?(?P<version>\d{1,3}\.\d{1,3}(?:\.\d[\w.+]{0,40}|\.x)?)(?<!\.)(?![\w.]*\w)"
# What may stand between a name and its version: markup, a separator, and the word "version".
_BETWEEN = r"(?:[\s*`'\"|:\uff1a=(@]|\[\w+\]|\.__version__|version|版本|\bis\b){0,14}"
_STATEMENT = re.compile(
    rf"{_NAME}{_BETWEEN}{_VERSION}|(?P<image>{'|'.join(_IMAGES)}):v(?P<tag>\d+\.\d+\.\d+(?:\.post\d+)?)(?![\w.]*\w)",
    re.IGNORECASE,
)
_HAS_A_NAME = re.compile(rf"torch|transformers|triton|{ANY_ENGINE}|driver|驱动")
_CARD = (
    r"(?:(?:NVIDIA|GeForce|Tesla|AMD|Instinct) ){0,3}"
    r"(?:RTX ?(?:PRO )?A?\d{4}D?|G?[ABHLTV]\d{1,3}S?|MI\d{3}X?)(?:[ -](?:NVL|PCIe|SXM\d?))?"
)
_TIMES = r" ?[x*\u00d7] ?"
# Samples: 8x H100, 2x8xH20, A100 (80GB) x 4
_GPUS = re.compile(
    rf"(?<![\w.])(?:\d{_TIMES})?(?P<count>\d{{1,2}})(?:{_TIMES}|张 ?)(?P<card>{_CARD})(?![A-Za-z\d])"
    rf"|(?<![A-Za-z\d])(?P<card_first>{_CARD})(?: ?\(?\d+ ?GB?\)?)?"
    rf"{_TIMES}(?P<count_last>\d{{1,2}})\b(?!{_TIMES}|\.\d)",
    re.IGNORECASE,
)
_HAS_A_COUNT = re.compile(r"[x*\u00d7张](?:(?<=\d.)|(?<=\d .)| ?\d)")
# Lines that a program printed, and what is only required or planned.
_NOT_A_STATEMENT = re.compile(
    r'^(?:File "|\[(?:pip|conda)|(?:Collecting|Downloading|Successfully|Uninstalling|Found existing|Using cached) )'
    r"|^[\w.]*(?:Error|Warning|Exception): "
    r"|(?i:\brequire|\bdepends on|\bneeds?\b|\bpins\b|\bpinned to|\bexpect)"
)
_CLAUSE_END = re.compile(r"[.;!] |。|,? (?:but|while|whereas|however)\b", re.IGNORECASE)
_OF_ANOTHER_RUN = re.compile(
    r"(?i)\bpass(?:es|ed)\b|\bwork(?:s|ed|ing)\b|\bfine\b|\bok\b|\bgood\b|\bsucce|正常|✅"
    r"|\bdowngrad|\brevert|\broll(?:ed|ing)? ?back|\bbaseline|\bnot (?:seen|happen|occur|reproduc)"
    r"|\b(?:from(?! source| pypi| pip)|since|before|after|until|than|unlike|vs|versus|compared)\b"
)
# "vLLM 0.9.2 only takes 1 GB" is about that release, and does not say that it ran.
_TELLS_OF_THE_RELEASE = re.compile(
    r"[`*)]{0,3} (?:only|is not|has|does|supports?|takes|uses|can|will|added)\b", re.IGNORECASE
)
_FAILS = re.compile(
    r"(?i)\bfail|\bcrash|\bbroken|\bbreaks|\bbad\b|\bhangs?\b|(?:\bnot|n't|no longer) work|报错|失败|❌"
)


class Typed(NamedTuple):
    """What a reporter typed about the failing run."""

    versions: dict[str, Fact]  # by package, and under DRIVER
    gpus: tuple[Gpu, ...] | None


def read_typed_facts(lines: Sequence[Line]) -> Typed:
    """Return the facts on which all statements about the failing run agree."""
    written = [line for line in lines if not line.prefix or not line.from_logger][:_MOST_LINES]
    versions: dict[str, list[tuple[Said, str, Line]]] = {}
    machines: list[tuple[Said, tuple[int, str], Line]] = []
    for line, text in _with_tables_spelt_out(written):
        lowered = text.lower()
        has_name, has_count = _HAS_A_NAME.search(lowered), _HAS_A_COUNT.search(lowered)
        if not (has_name or has_count) or _NOT_A_STATEMENT.search(text):
            continue
        for clause in _CLAUSE_END.split(text):
            for name, version in _versions_in(clause) if has_name and "." in clause else ():
                versions.setdefault(name, []).append((_what_is_said(clause), version, line))
            for machine in _machines_in(clause) if has_count else ():
                machines.append((_what_is_said(clause), machine, line))
    agreed = {name: found for name, statements in versions.items() if (found := _agreed(statements))}
    stated = {name: version_on(line, version) for name, (version, line) in agreed.items()}
    facts = {name: fact for name, fact in stated.items() if fact.value}
    if (gpus := _agreed(machines)) is None or not 0 < gpus[0][0] <= _GPUS_OF_A_NODE:  # more are not one machine's
        return Typed(facts, None)
    (count, card), line = gpus
    return Typed(facts, tuple(Gpu(index, card, line.place) for index in range(count)))


def _with_tables_spelt_out(lines: Sequence[Line]) -> Iterator[tuple[Line, str]]:
    """Yield each line's text. In a table whose columns are packages, each cell gets its column's name."""
    header: list[str] = []
    for line in lines:
        text = line.text.strip()
        if len(text) > _LONGEST_LINE:
            continue
        if not text.startswith("|"):
            header = []
            yield line, text
            continue
        cells = text.strip("|").split("|")
        if len(cells) > 2 and len(cells) == len(header):
            text = ", ".join(f"{name} {cell}" for name, cell in zip(header, cells, strict=True))
        else:
            header = cells if _HAS_A_NAME.search(text.lower()) and not re.search(r"\d\.\d", text) else []
        yield line, text


def _versions_in(clause: str) -> Iterator[tuple[str, str]]:
    for found in _STATEMENT.finditer(clause):
        if _TELLS_OF_THE_RELEASE.match(clause, found.end()) and not _FAILS.search(clause):
            continue
        if found["image"]:
            yield _IMAGES[found["image"].lower()], found["tag"]
        elif (name := found["name"].lower()) in (DRIVER, "驱动"):
            if re.fullmatch(r"\d{3}\.\d+(?:\.\d+)?", found["version"]):  # `12.4` is the driver's CUDA level
                yield DRIVER, found["version"]
        else:
            yield package_name(name.removeprefix("py")), found["version"]


def _machines_in(clause: str) -> Iterator[tuple[int, str]]:
    for found in _GPUS.finditer(clause):
        card = re.sub(r"\S*\d\S*|(?i:rtx|pro|nvl)", lambda word: word[0].upper(), found["card"] or found["card_first"])
        card = re.sub(r"RTX(?=\S)", "RTX ", card)
        if Gpu(0, card).capability or "MI" in card:
            yield int(found["count"] or found["count_last"]), card


def _what_is_said(clause: str) -> Said:
    fails = _FAILS.search(clause)
    if clause.endswith(("?", "\uff1f")) or prose.suggests(clause) or _OF_ANOTHER_RUN.search(_FAILS.sub("", clause)):
        return "doubted"
    return "fails" if fails else "plain"


def _agreed(statements: Sequence[tuple[Said, T, Line]]) -> tuple[T, Line] | None:
    """The one value that is said to fail, or else the one that is stated, with its line."""
    for wanted in ("fails", "plain"):
        if found := [(value, line) for said, value, line in statements if said == wanted]:
            value, line = max(found, key=lambda pair: len(str(pair[0])))
            is_whole = not re.fullmatch(r"\d+\.\d+(?:\.x)?", str(value)) or len(str(value).partition(".")[0]) == 3
            return (value, line) if is_whole and all(_is_short_for(other, value) for other, _ in found) else None
    return None


def _is_short_for(short: object, whole: object) -> bool:
    if isinstance(short, tuple) and isinstance(whole, tuple):
        return bool(
            short[0] == whole[0]
            and Gpu(0, short[1]).capability == Gpu(0, whole[1]).capability
            and set(short[1].split()) <= set(whole[1].split())
        )
    return (
        short == whole
        or str(whole).startswith(f"{short}+")
        or (str(short).count(".") == 1 and str(whole).startswith(f"{short}."))
    )
