import re

import pytest
from support import ROOT

from diagtools.widgets.button_advice import PHRASES, naming_buttons

SOURCE = "\n".join(path.read_text() for path in (ROOT / "diagtools").rglob("*.py") if "widgets" not in path.parts)


@pytest.mark.parametrize("phrase", [phrase for phrase in PHRASES if "diagtools index" not in phrase])
def test_each_phrase_is_still_said_somewhere(phrase):
    """The triage panel's test has the one about the index, which is put together from parts."""
    assert re.search(phrase, SOURCE.replace("{engine.package}", "vllm"))


def test_a_flag_of_the_report_stays():
    sentence = "`--gpu` and `--model-dir` were not passed to the engine."
    assert naming_buttons(sentence) == sentence
