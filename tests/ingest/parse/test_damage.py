"""Whatever happens to a report on its way into an issue, it gives the same facts."""

import html
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FOUNDING, SHARED, dump, example, matrix, needs_shared, triage

from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.report_reader import reader

GPUS = ["NVIDIA H100 80GB HBM3", "NVIDIA B200", "Tesla T4", "NVIDIA GeForce RTX 4090"]
ERRORS = ["KeyError: 'layers.0.w<1>'", 'ValueError: "a" & b > 3', "torch.OutOfMemoryError: CUDA out of memory."]
PREFIXES = ["", "(Worker_TP0 pid=7) ", "(EngineCore pid=9) ERROR 01-22 09:14:05 [core.py:935] ", "[rank0]: "]


@st.composite
def made_up_reports(draw):
    count, prefix = draw(st.sampled_from([1, 2, 4, 8, 12])), draw(st.sampled_from(PREFIXES))
    links = draw(st.sampled_from(["NV18", "NV1", "SYS", lambda a, b: "NV12" if a // 2 == b // 2 else "PHB"]))
    machine = dump(
        draw(st.sampled_from(["0.9.2", "0.26.0"])), "0.6.14", gpu=draw(st.sampled_from(GPUS)), count=count, link=links
    )
    cpu = "Architecture:        x86_64\nModel name:          AMD EPYC 9654\n[pip3]"
    traceback = [
        "Traceback (most recent call last):",
        '  File "/opt/site-packages/vllm/v1/worker/gpu_worker.py", line 20, in __init__',
        "    self.load(*names)",
        '  File "/opt/site-packages/vllm/model_executor/__init__.py", line 5, in load_all',
        "    return f()",
        draw(st.sampled_from(ERRORS)),
    ]
    command = f"export VLLM_USE_V1=1\nvllm serve org/m \\\n  --tensor-parallel-size {count}\n\n"
    return (
        machine.replace("[pip3]", cpu)
        + "transformers   4.57.1\n\n"
        + command
        + "".join(f"{prefix}{line}\n" for line in traceback)
    )


REPORTS = st.one_of(made_up_reports(), st.sampled_from([example(name) for name in FOUNDING]))


def each_line(form):
    return lambda text: "".join(form.format(line, n=n % 60) + "\n" for n, line in enumerate(text.splitlines()))


def coloured(escape):
    return each_line(f"{escape}[1;36m{{}}{escape}[0m")


def in_matrix(change):
    return lambda text: "".join(
        change(line) if "\tGPU0" in line or re.match(r"GPU\d+\t", line) else line for line in text.splitlines(True)
    )


DAMAGE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "non-breaking spaces, decoded twice": lambda text: (
        text.replace("  ", " \xa0").encode().decode("latin-1") if text.isascii() else text
    ),
    "doubled breaks": lambda text: text.replace("\n", "\n\n"),
    "doubled by cr": lambda text: text.replace("\n", "\r\r\n"),
    **{
        f"colour as {escape!r}": coloured(escape)
        for escape in ("\x1b", "", "\ufffd", "^[", "#033", "\\u001b", "←", "?")
    },
    "quoted": each_line("> {}"),
    "quoted twice": each_line("> > {}"),
    "indented": each_line("    {}"),
    "docker's timestamps": each_line("2026-03-04T05:06:{n:02}.123456789Z {}"),
    "bracketed timestamps": each_line("[2026-03-04 05:06:07] {}"),
    "clock": each_line("[05:06:07] {}"),
    "ts": each_line("Mar 04 05:06:07 {}"),
    "syslog": each_line("Mar  4 05:06:07 box vllm[12]: {}"),
    "compose": each_line("vllm-1  | {}"),
    "json log": lambda text: "".join(
        json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in text.splitlines(True)
    ),
    "fenced": lambda text: f"<details>\n<summary>Output</summary>\n\n```text\n{text}```\n</details>\n",
    "bold labels": lambda text: re.sub(r"(?m)^(OS|\w+ [Vv]ersion):", r"- **\1**:", text),
    "rendered dunders": lambda text: text.replace("__init__", "**init**"),
    "escaped markdown": lambda text: re.sub(r"([_*\[\]])", r"\\\1", text),
    "markdown table": in_matrix(lambda line: "| " + line.rstrip().replace("\t", " | ") + " |\n"),
    "entities": html.escape,
    "html": lambda text: (
        '<pre class="x"><code>' + html.escape(text).replace("\n", "<br>").replace("  ", " &nbsp;") + "</code></pre>\n"
    ),
    "lost tabs": lambda text: "".join(" ".join(line.split()) + "\n" for line in text.splitlines()),
    "expanded tabs": lambda text: text.expandtabs(),
    "fused cells": in_matrix(lambda line: re.sub(r" ?\t ?(?=[A-Z])", "", line)),
    "lscpu in Chinese": lambda text: text.replace("Architecture:", "架构\uff1a").replace(
        "Model name:", "型号名称\uff1a"
    ),
    "lscpu in French": lambda text: text.replace("Architecture:", "Architecture :").replace(
        "Model name:", "Nom de modèle\xa0:"
    ),
    "placeholder": lambda text: "Your output of `python collect_env.py` here" + text,
    "starts mid-line": lambda text: "0.35 [core.py:1] the end of a line\n" + text,
    "ends mid-line": lambda text: text + "\n(APIServer pid=1) ERROR 01-2",
}
ENCODINGS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-be"),
    "cp1252": lambda text: ("Voilà le résultat\n" + text.replace(" ", "\xa0")).encode("cp1252", "replace"),
    "cp850": lambda text: ("Grüße\n" + text.replace(" ", "\xa0")).encode("cp850", "replace"),
    "gbk": lambda text: ("环境信息\n" + text).encode("gbk", "replace"),
    "shift-jis": lambda text: ("環境\n" + text).encode("shift-jis", "replace"),
}


def essentials(result):
    error = result["root_error"] or {}
    frames = [(frame["file"], frame["line"], frame["function"]) for frame in error.get("frames", ())]
    findings = [(found["id"], found["confidence"]) for found in result["findings"]]
    message = error.get("message", "").split()
    return result["system"], result["topology"], result["settings"], error.get("type"), message, frames, findings


@pytest.mark.parametrize("damage", DAMAGE)
@settings(max_examples=12)
@given(REPORTS)
def test_a_damaged_paste_gives_the_same_facts(damage, text):
    assert essentials(triage(DAMAGE[damage](text))) == essentials(triage(text))


@pytest.mark.parametrize("encoding", ENCODINGS)
@settings(max_examples=8)
@given(REPORTS)
def test_any_encoding_gives_the_same_facts(encoding, text):
    read = diagnose_sources(reader().upload("report", io.BytesIO(ENCODINGS[encoding](text))), None).to_dict()
    assert essentials(read) == essentials(triage(text))


@given(
    made_up_reports(),
    st.sampled_from(["lost tabs", "fused cells", "lscpu in Chinese", "placeholder"]),
    st.sampled_from([name for name in DAMAGE if name.startswith("colour")]),
    st.sampled_from(["docker's timestamps", "syslog", "compose", "quoted", "indented"]),
    st.sampled_from(["entities", "crlf", "doubled breaks", "non-breaking spaces", "fenced"]),
)
def test_damage_adds_up(text, first, second, third, last):
    damaged = text
    for name in (first, second, third, last):
        damaged = DAMAGE[name](damaged)
    assert essentials(triage(damaged)) == essentials(triage(text))


@given(made_up_reports(), st.data())
def test_a_paste_cut_anywhere_loses_facts_and_changes_none(text, data):
    whole, at = triage(text), data.draw(st.integers(1, text.index("CUDA_HOME")))
    for part in (triage(text[at:]), triage(text[:at])):
        for key in ("python", "arch", "torch_cuda"):
            assert part["system"][key] in (whole["system"][key], None) or text[:at].endswith(part["system"][key][-3:])
        assert part["system"]["packages"].get("vllm") in (whole["system"]["packages"]["vllm"], None)
        if part["topology"]:
            for cut_row, full_row in zip(part["topology"]["links"], whole["topology"]["links"], strict=False):
                assert all(cut in (full, "?") for cut, full in zip(cut_row, full_row, strict=False))


def test_a_matrix_cut_within_a_cell_does_not_turn_nv18_into_nv1():
    text = matrix(4)
    result = triage(text[: text.index("GPU3\tNV18") + len("GPU3\tNV1")])
    assert result["topology"]["links"][3] == ["NV18", "NV18", "NV18", "X"]


def test_a_list_of_gpus_that_lacks_its_start_still_counts_them():
    gpus = triage("A H200\nGPU 2: NVIDIA H200\nGPU 3: NVIDIA H200\n")["system"]["gpus"]
    assert [gpu["name"] for gpu in gpus] == [None, None, "NVIDIA H200", "NVIDIA H200"]


@needs_shared
@pytest.mark.parametrize("damage", ["crlf", "quoted", "docker's timestamps", "entities", "json log"])
def test_the_samples_survive_damage_too(damage):
    def labelled(text):
        result = triage(text)
        system, topology, _, error_type, _, frames, findings = essentials(result)
        return system, topology, error_type, frames, (result["crash_site"] or {}).get("function"), findings

    texts = {path.name: path.read_text(encoding="utf-8") for path in (SHARED / "reports").glob("*.txt")}
    assert [name for name, text in texts.items() if labelled(DAMAGE[damage](text)) != labelled(text)] == []
