"""The `nvidia-smi` table and `pip list`, which people paste before or after a dump, or in place of one.

>>> texts = [
...     "| NVIDIA-SMI 575.57.08    Driver Version: 575.57.08    CUDA Version: 12.9 |",
...     "|   0  NVIDIA A100-SXM4-80GB    On  |   00000000:07:00.0 Off |          0 |",
...     "+-------------------------------------------------------------------------+",
...     "vllm               0.11.0    /src/vllm",
... ]
>>> (dump,) = with_supplements([], Lines([Line("report", number, text) for number, text in enumerate(texts, 1)]))
>>> dump.fields["driver"].value, dump.gpus[0].name, dump.pip["vllm"].value
('575.57.08', 'NVIDIA A100-SXM4-80GB', '0.11.0')
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from diagtools.engines.registry import ANY_ENGINE
from diagtools.facts.fact import Fact
from diagtools.facts.system import Gpu, package_name
from diagtools.ingest.parse.dump.dump_builder import Dump, version_on
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.util.lazy_pattern import lazy_pattern

_SMI_HEADER = lazy_pattern(
    r"NVIDIA-SMI \d[\d.]*"
    r" +(?:Driver|KMD) Version: (?P<driver>\d[\d.]*)"
    r"(?: +CUDA (?:UMD )?Version: (?P<cuda>\d[\d.]*))?"  # the driver's level, not the toolkit's
)
_SMI_GPU = lazy_pattern(
    r"\|? *(?P<index>\d{1,3}) +(?P<name>\S.{0,60}?)"
    r" {1,60}(?:On|Off|TCC|WDDM|MCDM) *\|"  # persistence mode, or the driver model on Windows
    r" +[\dA-Fa-f]{4,8}:[\dA-Fa-f]{2}:"  # the PCI address
)
_SMI_BORDER = lazy_pattern(r"\+-{10}")
_SMI_PART = lazy_pattern(r"[|+=-]|.*\|$")  # a narrow terminal wraps each row
_SMI_LINES = 400
# Other packages explain nothing, and their names may be private.
# With one space between, an engine's name may start a sentence, which typed_facts reads.
_PIP_ROW = lazy_pattern(
    rf"(?P<name>(?:{ANY_ENGINE}|sgl|torch|triton|nvidia|cuda)(?:[-_][\w-]{{1,40}})?"  # these, with any suffix
    r"|torchvision|torchaudio|transformers|xformers|flash[-_]attn|numpy|ray)"
    r"(?:[ \t]{2,}|==|(?<!^vllm)(?<!^torch)(?<!^sglang) )"  # a column's gap, ==, or one space
    r"(?P<version>\d+\.\d[\w.+!]*)"
    r"(?: +(?:/|[A-Z]:\\)\S*)?"  # the folder of an editable install
)
_ROW_START = lazy_pattern(rf"\n[ \t]{{0,40}}(?:Name: )?(?:{ANY_ENGINE}|sgl|flash|t[or]|nvidia|cuda|xformers|numpy|ray)")
_PIP_GAP = 400  # lines of other packages between two rows of one list
_MOST = 20  # a monitoring loop prints the same table thousands of times


def with_supplements(dumps: Sequence[Dump], lines: Lines) -> list[Dump]:
    """Return the dumps with their gaps filled from the `nvidia-smi` tables and pip lists in the lines.

    Each table or list fills the nearest dump in its post, unless the two disagree.
    """
    merged = list(dumps)
    for reader in (_smi_tables, _pip_lists):
        for extra in itertools.islice(reader(lines), _MOST):
            beside = [dump for dump in merged if dump.start.post == extra.start.post]
            fitting = [dump for dump in beside if not _disagree(dump, extra)]
            if fitting:
                _fill(min(fitting, key=lambda dump: _distance(dump.start, extra.start)), extra)
            elif beside or not extra.start.post:  # a few rows in a comment are not the reporter's machine
                merged.append(extra)
    return merged


def _distance(dump: Line, extra: Line) -> tuple[bool, bool, int]:
    return dump.source != extra.source, dump.order > extra.order, abs(dump.order - extra.order)


def _disagree(dump: Dump, extra: Dump) -> bool:
    def stated(of: Dump) -> dict[str, str]:
        # pip leaves out the build tag that torch itself reports.
        return {name: fact.value.partition("+")[0] for name, fact in {**of.pip, **of.fields}.items() if fact.value}

    ours, theirs = stated(dump), stated(extra)
    return any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys())


def _fill(dump: Dump, extra: Dump) -> None:
    for known, more in (
        (dump.fields, extra.fields),
        (dump.pip, extra.pip),
        (dump.details.machine, extra.details.machine),
    ):
        known.update({name: fact for name, fact in more.items() if name not in known or not known[name].value})
    if dump.gpus is None:
        dump.gpus = extra.gpus


def _smi_tables(lines: Lines) -> Iterator[Dump]:
    for position in lines.index.holding(["NVIDIA-SMI"]):
        line = lines.all[position]
        if header := _SMI_HEADER.search(line.text):
            table = Dump(line, {"driver": Fact(header["driver"], line.place)})
            if header["cuda"]:
                table.details.machine["driver_cuda"] = Fact(header["cuda"], line.place)
            table.gpus = _smi_gpus(lines.all[position + 1 : position + _SMI_LINES])
            yield table


def _smi_gpus(lines: Sequence[Line]) -> dict[int, Gpu] | None:
    """Return the GPUs in the table, or None if it is cut short or filtered and so does not count them."""
    gpus: dict[int, Gpu] = {}
    closed = False
    for line in lines:
        text = line.text.strip()
        if "NVIDIA-SMI" in text or "Processes:" in text or (text and not _SMI_PART.match(text)):
            break
        if row := _SMI_GPU.match(text):
            index = int(row["index"])
            gpus[index], closed = Gpu(index, row["name"], line.place), False
        closed = closed or bool(_SMI_BORDER.match(text))
    return gpus if gpus and closed and list(gpus) == list(range(len(gpus))) else None


def _pip_lists(lines: Lines) -> Iterator[Dump]:
    listed: Dump | None = None
    last = 0
    for position, line, spelling, version in _package_rows(lines):
        name = package_name(spelling)
        if listed and (name in listed.pip or listed.start.post != line.post or position - last > _PIP_GAP):
            yield listed
            listed = None
        listed = listed or Dump(line)
        last = position
        listed.pip[name] = version_on(line, version)
    if listed:
        yield listed


def _package_rows(lines: Lines) -> Iterator[tuple[int, Line, str, str]]:
    """Yield the position, line, name and version of each row of `pip list`, `pip freeze` or `pip show`."""
    for position in lines.index.matching([_ROW_START]):
        line, text = lines.all[position], lines.all[position].text.strip()
        if text.startswith("Name: ") and position + 1 < len(lines.all):
            line = lines.all[position + 1]
            text = text.removeprefix("Name: ") + line.text.strip().replace("Version: ", "==")
        if not line.from_logger and (row := _PIP_ROW.fullmatch(text)):
            yield position, line, row["name"], row["version"]
