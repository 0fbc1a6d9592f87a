"""Every kind of result can do the same things."""

import dataclasses
import json

import pytest
from support import STORED

import diagtools


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_a_result_prints_shows_and_stores_itself(path, monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.publish_display_data", lambda bundle, metadata: shown.append(bundle))
    result = diagtools.load(json.loads(path.read_text()))
    result.show()
    assert shown[0]["text/html"] and "\n" in str(result) and repr(result).startswith(f"<{type(result).__name__}")
    assert diagtools.load(result.to_dict()).to_dict() == result.to_dict()
    with pytest.raises(diagtools.InputError, match="part"):
        result.show("no such")
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(result, dataclasses.fields(result)[0].name, None)


def test_leads_about_an_unknown_project_are_refused():
    document = json.loads((STORED / "leads-1.json").read_text())
    document["sites"][0]["project"] = "<b>other</b>"
    with pytest.raises(diagtools.InputError, match="damaged"):
        diagtools.load(document)


def test_a_diagnosis_that_is_opened_gives_the_same_json_with_its_nulls():
    report = 'Traceback (most recent call last):\n  File "/a.py", line 1, in f\nValueError: no\n'
    document = diagtools.diagnose(report).to_dict()
    assert document["root_error"]["frames"][0]["code"] is None
    assert json.dumps(diagtools.load(document).to_dict()) == json.dumps(document)
