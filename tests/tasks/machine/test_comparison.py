import json

import pytest
from machines import bridged, environment, switched
from support import cell_outputs, dump, example

import diagtools


def rows(*sides):
    """Compare the sides, and return the values and the relevant failures of each difference, by key."""
    comparison = diagtools.compare({str(number): side for number, side in enumerate(sides)}).to_dict()
    return {row["key"]: (row["values"], row["bears_on"]) for row in comparison["differences"]}


def test_what_is_relevant_to_a_known_failure_comes_first():
    fails = dump("0.26.0", "0.6.14", python="3.12.3", gpu="NVIDIA H100 NVL", link="NV12")
    works = dump("0.26.0", "0.6.14", python="3.11.9", gpu="NVIDIA H100 80GB HBM3", count=8, link="NV18")
    found = rows(fails, works)
    assert found["multicast"] == (["absent", "present"], ["mnnvl-null-multicast"])
    assert list(found)[-1] == "python" and found["python"][1] == []


def test_a_version_is_relevant_to_a_failure_only_across_its_range():
    assert rows(dump("0.26.0"), dump("0.27.0"))["vllm"][1] == ["mnnvl-null-multicast"]
    assert rows(dump("0.27.0"), dump("0.28.0"))["vllm"][1] == []
    assert rows(dump("0.14.1", python="3.10.4"), dump("0.14.1"))["python"][1] == ["op-schema-enum-default"]
    assert rows(dump("0.14.1", python="3.11.9"), dump("0.14.1"))["python"][1] == []


def test_what_a_report_does_not_state_is_no_difference():
    assert rows(dump(flashinfer="0.3.1"), dump()) == {}


def test_between_snapshots_what_is_left_out_is_a_difference(collect, monkeypatch, tmp_path):
    first = collect(switched(), python=environment(tmp_path / "a", {"triton": "3.5.0"}))
    monkeypatch.setenv("NCCL_P2P_DISABLE", "1")
    second = collect(switched(), python=environment(tmp_path / "b"))
    assert rows(first, second) == {"NCCL_P2P_DISABLE": (["not set", "1"], []), "triton": (["3.5.0", "none"], [])}
    assert rows(first, str(first)) == {}


@pytest.mark.parametrize("command", ["collect", "check", "diff"])
def test_every_output_format(cli, plug_in, tmp_path, command):
    plug_in(bridged())
    (tmp_path / "mine.json").write_text(cli("collect", "--quick", "--json")[1])
    (tmp_path / "theirs.txt").write_text(example("trtllm-page-size"))
    arguments = [tmp_path / "mine.json", tmp_path / "theirs.txt"] if command == "diff" else ["--quick"]
    for suffix in ("md", "html", "ipynb"):
        status, out, _ = cli(command, *arguments, "--json", "-o", tmp_path / f"out.{suffix}")
        assert status == 0 and "NVIDIA H100 NVL" in (tmp_path / f"out.{suffix}").read_text()
    assert diagtools.load(json.loads(out)).to_dict() == json.loads(out)
    assert "NVIDIA H100 NVL" in "".join(cell_outputs(tmp_path / "out.ipynb", "text/html"))
    status, out, err = cli("triage", tmp_path / "out.ipynb")
    assert "several machines" in err if command == "diff" else "bridged NVLink islands" in out


def test_bad_input(cli, tmp_path):
    (tmp_path / "report.txt").write_text(dump())
    (tmp_path / "note.txt").write_text("It works on mine.")
    for files, cause in ((["report.txt"], "at least two"), (["report.txt", "note.txt"], "<file-2> says nothing")):
        status, _, err = cli("diff", *(tmp_path / name for name in files))
        assert status == 2 and cause in err


@pytest.mark.parametrize(
    "text", ["It works on mine.", "ValueError: no", "Traceback (most recent call last):\nKeyError: 1"]
)
def test_a_text_with_no_facts_is_not_the_same_as_every_machine(text):
    with pytest.raises(diagtools.InputError, match="says nothing"):
        rows(dump(), text)
