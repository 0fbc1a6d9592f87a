"""The matrix that `nvidia-smi topo -m` prints."""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.facts.topology import Topology
from diagtools.parse.lines import Line

_HEADER = re.compile(r"(?:.{0,40}:)?\s*GPU0(?:\s+GPU1\b|\s*CPU Affinity|\s+(?:NIC0|mlx\w+)\b)")
_ROW = re.compile(r"\s*GPU(\d{1,2})\s")
# No GPU has more than 36 links, so digits after that belong to a cell that was fused to this one.
_LINK = re.compile(r"\s*(X|NV(?:36|1\d|[1-9])|PIX|PXB|PHB|NODE|SYS|SOC)")
_AFFINITY = re.compile(r"[\d,-]+|N/A")
_MAX_GPUS = 72


def is_matrix_header(text: str) -> bool:
    return "GPU0" in text and bool(_HEADER.match(text))


def read_matrix(header: Line, following: Sequence[Line]) -> Topology | None:
    """None for a look-alike, such as `topo -p2p` or ROCm's tables."""
    columns = header.text[header.text.index("GPU0") :].partition("CPU Affinity")[0].split()
    count = sum(bool(re.fullmatch(r"GPU\d+", column)) for column in columns)
    nics = tuple(columns[count:])
    if not 0 < count <= _MAX_GPUS:
        return None
    rows: dict[int, tuple[list[str], str]] = {}
    for line in following:
        label = _ROW.match(line.text)
        if is_matrix_header(line.text) or (label and int(label[1]) in rows):
            break
        if label and int(label[1]) < count:
            rows[int(label[1])] = _cells(line.text[label.end() :], len(columns))
    if not any(len(cells) > 1 or count == len(cells) for cells, _ in rows.values()):
        return None

    def cell(row: int, column: int) -> str:
        cells = rows.get(row, ([], ""))[0]
        return cells[column] if column < len(cells) else "?"

    def link(a: int, b: int) -> str:
        # The matrix is symmetric, which fills a row that was cut and settles a cell fused to its neighbour.
        first, second = cell(max(a, b), min(a, b)), cell(min(a, b), max(a, b))
        return "X" if a == b else second if first == "?" else first

    has_numa = "NUMA Affinity" in header.text
    return Topology(
        links=tuple(tuple(link(a, b) for b in range(count)) for a in range(count)),
        numa=tuple(_numa(rows[gpu][1]) if has_numa and gpu in rows else None for gpu in range(count)),
        nics=nics,
        nic_links=tuple(tuple(cell(gpu, count + nic) for nic in range(len(nics))) for gpu in range(count))
        if nics
        else (),
        place=header.place,
    )


def _cells(text: str, wanted: int) -> tuple[list[str], str]:
    cells: list[str] = []
    position = 0
    while len(cells) < wanted and (match := _LINK.match(text, position)):
        cells.append(match[1])
        position = match.end()
    return cells, text[position:]


def _numa(rest: str) -> str | None:
    fields = rest.split()
    if len(fields) < 2 or not all(map(_AFFINITY.fullmatch, fields[:2])) or fields[1] == "N/A":
        return None
    return fields[1]
