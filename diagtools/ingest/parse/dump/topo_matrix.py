"""The matrices that `nvidia-smi topo -m` and `topo -p2p` print.

>>> header = Line("report", 1, "      GPU0  GPU1  CPU Affinity  NUMA Affinity")
>>> rows = [
...     Line("report", 2, "GPU0   X    NV18  0-47          0"),
...     Line("report", 3, "GPU1  NV18   X    48-95         1"),
... ]
>>> topology = read_matrix(header, rows)
>>> is_matrix_header(header.text), topology.links, topology.numa
(True, (('X', 'NV18'), ('NV18', 'X')), ('0', '1'))
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.facts.topology import Topology
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.lazy_pattern import lazy_pattern

_HEADER = lazy_pattern(r"(?:.{0,40}:)?\s{0,200}GPU0(?:\s*GPU1|\s*CPU Affinity|\s*(?:NIC0|mlx\w+))")
_ROW = lazy_pattern(r"\s*GPU(\d{1,2})(?:\s|(?=X|NV|P[IXH]|NODE|SYS))")
# A NIC's row of the matrix, or its line in the legend: `NIC0: mlx5_0`.
_NIC_ROW = lazy_pattern(r"\s*(?P<label>NIC\d{1,3}|mlx\w+)(?:\s|: (?P<device>\S+)$)")
_P2P_CELLS = {"X", "OK", "CNS", "GNS", "TNS", "NS", "DR", "U"}
# No GPU has more than 36 links, so digits after that belong to a cell that was fused to this one.
_LINK = lazy_pattern(r"\s*(X|NV(?:36|1\d|[1-9])|PIX|PXB|PHB|NODE|SYS|SOC|\?)")
_CELLS = {"X", "PIX", "PXB", "PHB", "NODE", "SYS", *(f"NV{links}" for links in range(1, 19))}
_AFFINITY = lazy_pattern(r"[\d,-]+|N/A")
_MAX_GPUS = 72
_LEGEND_LINES = 30  # between the rows and the names of the NICs, with doubled breaks too


def is_matrix_header(text: str) -> bool:
    """Return whether a line is the header of a matrix from `nvidia-smi topo`."""
    return "GPU0" in text and bool(_HEADER.match(_spaced(text)))


def _spaced(text: str) -> str:
    """A Markdown table has bars where the tabs were."""
    return text.replace("|", " ").replace("**", "")


def read_matrix(header: Line, following: Sequence[Line]) -> Topology | None:
    """Return the topology in the `nvidia-smi topo -m` matrix under this header.

    Return None for a table that only looks like one, such as `topo -p2p` or ROCm's tables.
    """
    titles = header.text[header.text.index("GPU0") :].partition("CPU Affinity")[0]
    columns = re.findall(r"(?:GPU|NIC)\d{1,3}|mlx\d_(?:bond_)?\d{1,3}|[^\s|*]+", titles)
    count = sum(bool(re.fullmatch(r"GPU\d+", column)) for column in columns)
    nics = tuple(columns[count:])
    if not 0 < count <= _MAX_GPUS:
        return None
    rows: dict[int, tuple[list[str], str]] = {}
    nic_rows: dict[str, tuple[str, ...]] = {}
    legend: dict[str, str] = {}
    last_read = 0
    for position, line in enumerate(following):
        if position > last_read + _LEGEND_LINES:
            break
        if not any(map(line.text.__contains__, ("GPU", "NIC", "mlx"))):
            continue
        last_read, text = position, _spaced(line.text[:1000])
        label = _ROW.match(text)
        if is_matrix_header(text) or (label and int(label[1]) in rows):
            break
        if label and int(label[1]) < count:
            rows[int(label[1])] = _cells(text[label.end() :], len(columns))
            cells, rest = rows[int(label[1])]
            if len(cells) < len(columns) and not rest and cells and len(cells[-1]) == 3 and cells[-1][:2] == "NV":
                cells.pop()  # NV1 may be what is left of NV18
        elif (nic := _NIC_ROW.match(text)) and nic["device"]:
            legend.setdefault(nic["label"], nic["device"])
        elif nic:
            nic_rows.setdefault(nic["label"], tuple(_cells(text[nic.end() :], len(columns))[0][count:]))
    if not any(len(cells) > 1 or count == len(cells) for cells, _ in rows.values()):
        return None

    def cell(row: int, column: int) -> str:
        cells = rows.get(row, ([], ""))[0]
        return cells[column] if column < len(cells) else "?"

    def link(a: int, b: int) -> str:
        if a == b:
            return "X"
        # The matrix is symmetric, which fills a row that was cut and settles a cell fused to its neighbour.
        first, second = cell(max(a, b), min(a, b)), cell(min(a, b), max(a, b))
        return second if first == "?" else first

    def affinities(title: str, column: int) -> tuple[str | None, ...]:
        listed = rows if title in header.text else {}
        return tuple(_affinity(rows[gpu][1], column) if gpu in listed else None for gpu in range(count))

    def links_to_nics(gpu: int) -> tuple[str, ...]:
        return tuple(cell(gpu, column) for column in range(count, len(columns)))

    between_nics = tuple(nic_rows.get(nic, ()) for nic in nics)
    return Topology(
        links=tuple(tuple(link(a, b) for b in range(count)) for a in range(count)),
        numa=affinities("NUMA Affinity", 1),
        nics=tuple(legend.get(nic, nic) for nic in nics),
        nic_links=tuple(links_to_nics(gpu) for gpu in range(count)) if nics else (),
        place=header.place,
        cpus=affinities("CPU Affinity", 0),
        between_nics=between_nics if all(len(row) == len(nics) for row in between_nics) else (),
    )


def read_p2p(header: Line, following: Sequence[Line]) -> tuple[tuple[str, ...], ...]:
    """Return the cells of the `nvidia-smi topo -p2p` table under this header, or nothing unless it is complete."""
    count = len(re.findall(r"GPU\d", header.text))
    rows = [tuple(line.text.split()[1:]) for line in following[: 2 * count] if _ROW.match(line.text)][:count]
    whole = len(rows) == count > 1 and all(len(row) == count and _P2P_CELLS.issuperset(row) for row in rows)
    return tuple(rows) if whole else ()


def _cells(text: str, wanted: int) -> tuple[list[str], str]:
    words = text.split(None, wanted)
    if _CELLS.issuperset(words[:wanted]):
        return words[:wanted], "".join(words[wanted:])
    cells: list[str] = []
    position = 0
    while len(cells) < wanted and (match := _LINK.match(text, position)):
        cells.append(match[1])
        position = match.end()
    return cells, text[position:]


def _affinity(rest: str, column: int) -> str | None:
    fields = rest.replace("N/A", " N/A ").split()[: column + 1]
    if len(fields) <= column or not all(map(_AFFINITY.fullmatch, fields)) or fields[column] == "N/A":
        return None
    return fields[column]
