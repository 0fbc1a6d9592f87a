import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, dump, example, matrix, needs_shared, triage

import diagtools
from diagtools.analysis.matching.catalogue import all_failures

EXAMPLES = [example(failure.id) for failure in all_failures()]


def test_a_dump_gives_its_facts_and_their_lines():
    result = triage(dump(flashinfer="0.3.1", variables="CUDA_VISIBLE_DEVICES=1"))
    system = result["system"]
    assert (system["python"], system["arch"], system["driver"]) == ("3.12.3", "x86_64", None)
    assert system["packages"] == {"torch": "2.8.0+cu128", "vllm": "0.11.0", "flashinfer-python": "0.3.1"}
    assert (len(system["gpus"]), result["visible_gpus"]) == (2, [1])
    assert result["missing"]["driver"] == "not in the report"
    assert result["facts"]["environments"][0]["system"]["python"]["place"] == {"source": "report", "line": 4}


def test_versions_restated_in_prose_do_not_split_the_dump():
    before, after = "- Python version: 3.12\n\nCollecting environment information...\n", "vLLM version: 0.11\n"
    assert triage(before + dump() + after)["system"] == triage(dump())["system"]


def test_no_gpu_differs_from_not_saying():
    assert triage("GPU models and configuration: No CUDA")["system"]["gpus"] == []
    assert triage("GPU models and configuration: Could not collect")["system"]["gpus"] is None


def test_the_environment_that_fits_the_log_is_the_failing_one():
    log = "INFO 01-01 00:00:00 [a.py:1] vLLM API server version 0.26.0"
    result = triage(dump("0.24.0") + dump("0.26.0", gpu="NVIDIA H200") + log)
    assert result["system"]["gpus"][0]["name"] == "NVIDIA H200"
    assert [other["system"]["packages"]["vllm"] for other in result["other_environments"]] == ["0.24.0"]


def test_a_dump_from_another_environment_is_flagged_and_loses():
    result = triage(dump(python="3.12.3") + '  File "/usr/lib/python3.10/runpy.py", line 1, in f\nValueError: x')
    assert result["system"]["python"] == "3.10"
    assert "another environment" in result["warnings"][0]


@pytest.mark.parametrize(
    ("link", "islands"),
    [
        ("NV18", [[0, 1, 2, 3]]),
        ("SYS", [[0], [1], [2], [3]]),
        (lambda a, b: "NV4" if a + b == 3 else "PHB", [[0, 3], [1, 2]]),
        (lambda a, b: "NV1" if 3 in (a, b) and 2 not in (a, b) else "SYS", [[0, 1, 3], [2]]),
    ],
)
def test_islands(link, islands):
    assert triage(matrix(4, link))["topology"]["nvlink_islands"] == islands


def test_a_cut_matrix_gives_islands_only_where_they_are_certain():
    def first_rows(link):
        return triage("\n".join(matrix(4, link).splitlines()[:3]))

    expected = {"gpus": 4, "nvlink_islands": [[0, 1, 2, 3]], "complete": False, "dropped": [], "degraded": []}
    assert first_rows("NV18")["topology"].items() >= expected.items()
    assert first_rows("SYS")["topology"]["nvlink_islands"] is None
    assert first_rows("SYS")["warnings"] == ["The topology matrix is cut short."]


def test_the_p2p_table_is_no_topology():
    assert triage(matrix(2, "OK"))["topology"] is None


@given(st.data())
def test_any_splice_of_reports_is_diagnosed_and_stored_whole(data):
    text = "x"
    for _ in range(3):
        source = data.draw(st.sampled_from(EXAMPLES))
        start = data.draw(st.integers(0, len(source)))
        text += source[start : start + data.draw(st.integers(0, 1500))] + data.draw(st.text(max_size=8))
    result = triage(text)
    assert diagtools.load(json.loads(json.dumps(result))).to_dict() == result


@needs_shared
def test_the_labelled_samples(monkeypatch):
    monkeypatch.syspath_prepend(SHARED)
    import score

    misses = {}
    for line in (SHARED / "reports/labels.jsonl").read_text().splitlines():
        label = json.loads(line)
        name, expect = label["file"], label["expect"]
        result = triage((SHARED / "reports" / name).read_bytes().decode())
        misses[name] = score.misses(expect, result)
        if name.startswith(("env-", "topo-", "log-healthy")):
            misses[name] += [found["id"] for found in result["findings"] if found["confidence"] != "at-risk"]
    assert len(misses) > 50
    assert {name: missed for name, missed in misses.items() if missed} == {}


def test_a_typed_summary_neither_splits_nor_outranks_the_dump():
    typed = "- OS: Linux\n- Python version: 3.11\n- PyTorch version: 2.4.0\n- vLLM version: 0.5.4\n"
    for text in ("vllm version: `0.11.0`\n" + dump(), dump() + typed, typed + dump()):
        assert triage(text)["topology"]["gpus"] == 2


def test_the_nvcc_that_check_env_misses_is_no_failure():
    assert triage("/bin/sh: 1: /usr/local/cuda/bin/nvcc: not found\n" + dump())["status"] == "no-error-seen"
