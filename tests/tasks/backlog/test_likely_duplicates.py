"""Reports that read alike, and are in no group together."""

import json

import pytest
from support import ILLEGAL_ACCESS

import diagtools


def crash(function, error):
    return f'Traceback (most recent call last):\n  File "/v/site-packages/vllm/a.py", line 2, in {function}\n    go()\n{error}'


MISSING = "ValueError: no tuned config for this expert shape was found"
HANG = "Jamba hangs with chunked prefill on Hopper"


@pytest.mark.parametrize(
    ("first", "second", "are_alike"),
    [
        ((HANG, "It stops."), ("[Bug]: Jamba hangs with chunked prefill", "No answer."), True),
        ((HANG, "It stops."), ("Jamba is slow with chunked uploads of images", "No answer."), False),
        (("", crash("load_tuned", MISSING)), ("", crash("load_tuned", f"{MISSING} here")), True),
        (("", crash("load_tuned", MISSING)), ("", crash("load_tuned", MISSING)), False),  # they are a group
        ((HANG, crash("load_tuned", MISSING)), (HANG, crash("step", "KeyError: 'layer'")), False),
        (("", crash("step", ILLEGAL_ACCESS)), ("", crash("step", ILLEGAL_ACCESS)), False),
    ],
)
def test_which_reports_are_paired(offline, tmp_path, first, second, are_alike):
    issues = [{"number": number, "title": title, "body": body} for number, (title, body) in enumerate((first, second))]
    (tmp_path / "issues.json").write_text(json.dumps(issues))
    backlog = diagtools.triage_backlog(tmp_path / "issues.json", jobs=1)
    pairs = [(pair["source"], pair["like"]) for pair in backlog.to_dict()["likely_duplicates"]]
    assert pairs == [("#1", "#0")] * are_alike and ("Likely duplicates" in str(backlog)) == are_alike
    assert diagtools.load(backlog.to_dict()) == backlog and "Jamba" not in json.dumps(backlog.to_dict())
