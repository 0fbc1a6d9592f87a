"""`--verbose`"""

import json

import pytest
from support import example

TOKEN = "hf_QwErTyUiOpAsDfGhJkLzXcVbNm1928374650"


@pytest.fixture
def report(tmp_path):
    (tmp_path / "report.txt").write_text(example("cuda-oom"), encoding="utf-16")
    return tmp_path / "report.txt"


@pytest.mark.parametrize("words", [("--verbose", "triage"), ("triage", "--verbose")])
def test_steps_go_to_standard_error_and_only_when_asked_for(cli, report, words):
    status, out, err = cli(*words, report, "--json")
    assert "reading report.txt as utf-16" in err and "cuda-oom" in err
    assert cli("triage", report, "--json") == (status, out, "")


def test_children_are_logged(cli):
    _, out, err = cli("collect", "--quick", "--json", "--verbose")
    assert json.loads(out)["kind"] == "snapshot" and "run_probe.py nvml" in err


@pytest.mark.parametrize(("flags", "is_shown"), [((), False), (("--no-redact",), True)])
def test_a_rule_that_raises_shows_its_traceback_redacted(cli, report, monkeypatch, flags, is_shown):
    def broken(*arguments, **options):
        raise KeyError(f"{TOKEN}\x1b[2J")

    monkeypatch.setattr("diagtools.failures.xid_hardware_fault.rule.sight", broken)
    _, _, err = cli("triage", report, "--verbose", *flags)
    assert "the rule xid-hardware-fault raised\nTraceback" in err and "\x1b" not in err
    assert (TOKEN in err) == is_shown
