import pytest

from diagtools import diagnose
from diagtools.facts.crash_site import crash_site
from diagtools.tasks.replay.same_error import as_error, is_same_error


def raised_in(*functions):
    frames = [["sglang/srt/sampling/penalty.py", 26, function, "torch.tensor("] for function in functions]
    return as_error({"type": "TypeError", "message": "'NoneType' object is no integer", "frames": frames})


@pytest.mark.parametrize(("ours", "is_same"), [(("_prepare", "<listcomp>"), True), (("_other", "<listcomp>"), False)])
def test_a_comprehension_has_the_site_of_its_function(ours, is_same):
    for theirs in (("_prepare",), ("_prepare", "<listcomp>")):
        assert is_same_error(raised_in(*theirs), raised_in(*ours), same_release=True) == is_same


def test_a_report_has_one_crash_site_on_every_python():
    def site_of(*frames):
        lines = [
            f'  File "/v/site-packages/vllm/a.py", line {line}, in {name}\n    {code}\n' for line, name, code in frames
        ]
        text = f"Traceback (most recent call last):\n{''.join(lines)}KeyError: 'scale'\n"
        return crash_site(diagnose(text).report)

    before_3_12 = site_of((7, "load", "scales = ["), (8, "<listcomp>", "layer[name]"))
    assert before_3_12 == site_of((8, "load", "layer[name]"))
    assert (before_3_12.function, before_3_12.line) == ("load", 8)
