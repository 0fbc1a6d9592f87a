import pytest

from diagtools.tasks.replay.same_error import as_error, is_same_error


def raised_in(*functions):
    frames = [["sglang/srt/sampling/penalty.py", 26, function, "torch.tensor("] for function in functions]
    return as_error({"type": "TypeError", "message": "'NoneType' object is no integer", "frames": frames})


@pytest.mark.parametrize(("ours", "is_same"), [(("_prepare", "<listcomp>"), True), (("_other", "<listcomp>"), False)])
def test_a_comprehension_has_the_site_of_its_function(ours, is_same):
    for theirs in (("_prepare",), ("_prepare", "<listcomp>")):
        assert is_same_error(raised_in(*theirs), raised_in(*ours), same_release=True) == is_same
