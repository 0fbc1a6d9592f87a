"""The versions and GPUs that a reporter typed. They are found by what they name, in any layout, and only fill gaps.

>>> texts = ["**vLLM**: v0.26.0 on 8x A100 (80GB)", "It works with torch 2.8.0, but fails with torch==2.9.0."]
>>> typed = read_typed_facts([Line("report", number, text) for number, text in enumerate(texts, 1)])
>>> {name: fact.value for name, fact in typed.versions.items()}, len(typed.gpus), typed.gpus[0].name
({'vllm': '0.26.0', 'torch': '2.9.0'}, 8, 'A100 80GB')
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from diagtools.engines.registry import ANY_ENGINE, ANY_SERVER, SERVERS
from diagtools.facts.fact import Fact
from diagtools.facts.system import Gpu, package_name
from diagtools.ingest.parse.dump.dump_builder import version_on
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.ingest.parse.prose import introductions
from diagtools.util.lazy_pattern import lazy_pattern

DRIVER, PYTHON = "driver", "python"
T = TypeVar("T")
Said = Literal["fails", "plain", "doubted"]
_MOST_LINES, _LONGEST_LINE, _GPUS_OF_A_NODE = 2000, 600, 8
_IMAGES = {server.image: server.package for server in SERVERS.values()}
_NAME = (
    r"(?<![A-Za-z\d_/.-])"
    rf"(?P<name>(?:py)?torch|transformers|triton|(?:{ANY_ENGINE})(?:[-_]python)?|driver|驱动|python(?!\d))"
)
_VERSION = r"v?(?P<version>\d{1,3}\.\d{1,3}(?:\.\d[A-Za-z\d_.+]{0,40}|\.x)?)(?<!\.)(?![A-Za-z\d_.]*[A-Za-z\d_])"
# What may stand between a name and its version: markup, a separator, and a word for the kind of build or of run.
_BETWEEN = (
    r"(?:[\s*`'\"|:\uff1a=(@\uff08]|\[\w+\]|\([a-z -]{1,24}\)|\.__version__|version|版本[是为]?"
    r"|\b(?:is|nightly|dev|build|main|release|backend|engine|wheel)\b){0,14}"
)
_RELEASE = r"\d+\.\d+\.\d+(?:rc\d+|\.post\d+)?"
_STATEMENT = lazy_pattern(
    rf"{_NAME}{_BETWEEN}{_VERSION}|(?P<image>{'|'.join(_IMAGES)}):v(?P<tag>{_RELEASE})(?![\w.]*\w)"
    # Anyone's image may list its packages in its tag: cuda12.8.1-torch2.10.0-vllm0.17.1
    rf"|(?<=[a-z\d][-_:])(?P<packed>torch|{ANY_SERVER})[-_]?v?(?P<packed_version>{_RELEASE})(?![a-z\d+]|\.[a-z\d])",
    re.IGNORECASE,
)
_HAS_A_NAME = lazy_pattern(rf"torch|transformers|triton|{ANY_ENGINE}|driver|驱动|python")
_CARD = lazy_pattern(
    r"(?<![a-wyz\d])(?P<card>(?:(?:NVIDIA|GeForce|Tesla|AMD|Instinct) ){0,3}"
    r"(?:RTX[ -]?(?:PRO[ -]?)?A?\d{4}D?(?: (?:Ti|Ada|Blackwell)\b)?|G?[ABHLTV]\d{1,3}[SG]?|MI\d{3}X?|DGX Spark)"
    r"(?:[ -](?:NVL|PCIe|SXM\d?|3e))?)s?(?![a-wyz\d])"
    r"(?:[ -]?\(?(?P<size>\d{2,3}) ?G(?:i?B)?s?\b(?: each)?\)?)?",
    re.IGNORECASE,
)
_TIMES = r" ?[x*\u00d7] ?"
_NUMBERS = {
    "one": 1,
    "single": 1,
    "two": 2,
    "dual": 2,
    "four": 4,
    "eight": 8,
    "单": 1,
    "双": 2,
    "两": 2,
    "四": 4,
    "八": 8,
}
_COUNT = rf"(?<![A-Za-z\d_.=/-])(?:\d{_TIMES})?(?P<count>\d{{1,2}}|{'|'.join(_NUMBERS)})"
# Samples: 8x H100, 2x8xH20, 4 GPU (H100), a single RTX 3090, 8卡H20
_COUNT_BEFORE = lazy_pattern(
    rf"{_COUNT}(?:(?:{_TIMES}| )GPUs?\W{{1,3}}|{_TIMES}|[张卡] ?|(?P<bare> ))[*`]{{0,2}}$", re.IGNORECASE
)
_COUNT_AFTER = lazy_pattern(rf"(?: GPUs?)?{_TIMES}(?P<count>\d{{1,2}})\b(?!{_TIMES}|\.\d)", re.IGNORECASE)
_COUNT_APART = lazy_pattern(rf"{_COUNT}(?:{_TIMES}| )GPUs?\b(?! (?:is|are|fails?|goes)\b)", re.IGNORECASE)
_NAMES_A_NUMBER = lazy_pattern(r"(?i)(?:tp|dp|ep|pp|rank|node|gpu|cuda|size|step|case|issue)\W{0,2}$")
_MAY_NAME_A_CARD = lazy_pattern(r"[abhltv]\d|rtx|mi\d|spark")
# Lines that a program printed.
_NOT_A_STATEMENT = lazy_pattern(
    r'^(?:File "|\[(?:pip|conda)|(?:Collecting|Downloading|Successfully|Uninstalling|Found existing|Using cached) )'
    r"|^[\w.]*(?:Error|Warning|Exception): "
)
_ONLY_REQUIRED = lazy_pattern(r"(?i)\brequire|\bdepends on|\bneeds?\b|\bpins\b|\bpinned to|\bexpect")
_LABELLED_COUNT = lazy_pattern(r"(?i)(?:number of gpus|num[ _]gpus|gpu count|gpu数量)\W{1,5}(\d)\b")
_IS_WHOLE_AT_TWO = lazy_pattern(r"\d{3}\.|3\.1\d$")  # a driver, or Python
_CLAUSE_END = lazy_pattern(r"[.;!] |。|,? (?:but|while|whereas|however)\b", re.IGNORECASE)
_OF_ANOTHER_RUN = lazy_pattern(
    r"(?i)\bpass(?:es|ed)\b|\bwork(?:s|ed|ing)\b|\bfine\b|\bok\b|\bgood\b|\bsucce|正常|✅"
    r"|\bdowngrad|\brevert|\broll(?:ed|ing)? ?back|\bbaseline|\bnot (?:seen|happen|occur|reproduc)"
    r"|\b(?:from(?! source| pypi| pip)|since|before|after|until|than|unlike|vs|versus|compared)\b"
)
# "vLLM 0.9.2 only takes 1 GB" is about that release, and does not say that it ran.
_TELLS_OF_THE_RELEASE = lazy_pattern(
    r"[`*)]{0,3} (?:only|is not|has|does|supports?|takes|uses|can|will|added)\b", re.IGNORECASE
)
_FAILS = lazy_pattern(
    r"(?i)\bfail|\bcrash|\bbroken|\bbreaks|\bbad\b|\bhangs?\b|(?:\bnot|n't|no longer) work|报错|失败|❌"
)


class Typed(NamedTuple):
    """What a reporter typed about the failing run."""

    versions: dict[str, Fact]  # by package, and under DRIVER and PYTHON
    gpus: tuple[Gpu, ...] | None


def read_typed_facts(lines: Sequence[Line]) -> Typed:
    """Return the facts on which all statements about the failing run agree."""
    written = [line for line in lines if not line.prefix or not line.from_logger][:_MOST_LINES]
    versions: dict[str, list[tuple[Said, str, Line]]] = {}
    machines: list[tuple[Said, tuple[int, str], Line]] = []
    for line, text in _with_tables_spelt_out(written):
        if "版本" in text:  # a line break may have been lost before `Python版本`
            text = re.sub(r"(?<=\d)(?=[A-Za-z]{3,} ?版本)", " ", text)
        lowered = text.lower()
        has_name, has_card = _HAS_A_NAME.search(lowered), _MAY_NAME_A_CARD.search(lowered)
        if not (has_name or has_card) or _NOT_A_STATEMENT.search(text):
            continue
        sentences = (
            sentence
            for sentence in re.split(r"\. |, which (?=require|need|pin|depend|expect)", text)
            if not _ONLY_REQUIRED.search(sentence)
        )
        for clause in (clause for sentence in sentences for clause in _CLAUSE_END.split(sentence)):
            for name, version in _versions_in(clause) if has_name and "." in clause else ():
                versions.setdefault(name, []).append((_what_is_said(clause), version, line))
            for machine in _machines_in(clause) if has_card else ():
                machines.append((_what_is_said(clause), machine, line))
    if not machines:
        machines = list(_from_two_labels(written))
    agreed = {name: found for name, statements in versions.items() if (found := _agreed(statements))}
    stated = {name: version_on(line, version) for name, (version, line) in agreed.items()}
    facts = {name: fact for name, fact in stated.items() if fact.value}
    for name, (version, line) in agreed.items():
        if f":v{version}" in line.text and is_said_to_work(version, written):  # the tag in a command that worked
            facts.pop(name, None)
    if (gpus := _agreed(machines)) is None or not 0 < gpus[0][0] <= _GPUS_OF_A_NODE:  # more are not one machine's
        return Typed(facts, None)
    (count, card), line = gpus
    return Typed(facts, tuple(Gpu(index, card, line.place) for index in range(count)))


def _from_two_labels(lines: Sequence[Line]) -> Iterator[tuple[Said, tuple[int, str], Line]]:
    """Yield the machine of `GPU type: L40S` beside `Number of GPUs: 4`."""
    about_gpus = [line for line in lines if "GPU" in line.text and len(line.text) < 100]
    counts = [int(found[1]) for line in about_gpus if (found := _LABELLED_COUNT.search(line.text))]
    for line in about_gpus if counts else ():
        names = filter(None, map(_card_name, _CARD.finditer(line.text)))
        yield from (("plain", (count, name), line) for name in names for count in counts)


def is_said_to_work(version: str, lines: Sequence[Line]) -> bool:
    """Return whether a sentence says that this version worked, and nothing else of it."""
    clauses = (clause for line in lines if version in line.text for clause in _CLAUSE_END.split(line.text))
    return any(
        version in clause and introductions.worked_before(clause) and not _FAILS.search(clause) for clause in clauses
    )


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
        elif found["packed"]:
            if re.search(r"/[\w.-]+:[\w.-]*$", clause[: found.start()]):
                yield found["packed"].lower(), found["packed_version"]
        elif found["name"].lower() == PYTHON:
            # As in "Python 3.12 would be nice".
            goes_on = found["version"].count(".") == 1 and re.match(" [a-z]", clause[found.end() :])
            if found["version"].startswith("3.") and not goes_on:
                yield PYTHON, found["version"]
        elif (name := found["name"].lower()) in (DRIVER, "驱动"):
            if re.fullmatch(r"\d{3}\.\d+(?:\.\d+)?", found["version"]):  # `12.4` is the driver's CUDA level
                yield DRIVER, found["version"]
        else:
            yield package_name(name.removeprefix("py")), found["version"]


def _machines_in(clause: str) -> Iterator[tuple[int, str]]:
    cards = [(found, name) for found in _CARD.finditer(clause) if (name := _card_name(found))]
    for found, name in cards:
        before = clause[max(0, found.start() - 40) : found.start()]
        after = clause[found.end() :]
        count = _count_beside(before, after, is_a_desktop_card="RTX" in name)
        if count is None and len({other for _, other in cards}) == 1:
            apart = _COUNT_APART.findall(clause)
            count = apart[0] if len(apart) == 1 else None
        if name == "GB10":
            yield 1, name  # several of them are several machines
        elif count:
            yield _NUMBERS.get(count.lower()) or int(count), name


def _count_beside(before: str, after: str, *, is_a_desktop_card: bool) -> str | None:
    counted = _COUNT_BEFORE.search(before)
    if counted and not counted["bare"]:
        return counted["count"]
    if following := _COUNT_AFTER.match(after):
        return following["count"]
    if counted is None or _NAMES_A_NUMBER.search(before[: counted.start()]):  # TP 2 H20
        return None
    # "2 H200" often counts machines, which people name after their GPUs.
    may_be_machines = counted["count"].lower() in ("2", "3", "two") and not is_a_desktop_card
    if re.match(r"(?i) ?(?:node|machine|server|host|instance|pod)", after):
        return None
    return None if may_be_machines and not re.match(r"(?i)\W*(?:\w+ )?(?:gpu|card)", after) else counted["count"]


def _card_name(found: re.Match[str]) -> str | None:
    card = re.sub(r"\S*\d\S*|(?i:rtx|pro|nvl)", lambda word: word[0].upper(), found["card"])
    card = card.replace("-3E", "-3e")
    card = re.sub(r"(RTX|PRO)[ -]?(?=\w)", r"\1 ", re.sub("(?i)DGX Spark", "GB10", card))
    if "GB10" in card:
        return "GB10"  # its memory is the machine's
    if not (Gpu(0, card).capability or "MI" in card):
        return None
    return f"{card} {found['size']}GB" if found["size"] else card


def _what_is_said(clause: str) -> Said:
    fails = _FAILS.search(clause)
    if (
        clause.endswith(("?", "\uff1f"))
        or introductions.suggests(clause)
        or _OF_ANOTHER_RUN.search(_FAILS.sub("", clause))
    ):
        return "doubted"
    return "fails" if fails else "plain"


def _agreed(statements: Sequence[tuple[Said, T, Line]]) -> tuple[T, Line] | None:
    """The one value that is said to fail, or else the one that is stated, with its line."""
    for wanted in ("fails", "plain"):
        if found := [(value, line) for said, value, line in statements if said == wanted]:
            value, line = max(found, key=lambda pair: len(str(pair[0])))
            is_whole = not re.fullmatch(r"\d+\.\d+(?:\.x)?", str(value)) or _IS_WHOLE_AT_TWO.match(str(value))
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
