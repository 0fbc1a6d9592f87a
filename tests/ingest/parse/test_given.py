"""Facts that are set by hand."""

import pytest
from support import dump

import diagtools


def gpus_with(typed):
    return [gpu.name for gpu in diagtools.diagnose(dump(count=2), given={"gpu": typed}).report.system.gpus]


@pytest.mark.parametrize("typed", ["8 x B200", "8xB200", "8 B200", "8*B200", "B200 x 8", "B200*8", " 8  \u00d7 b200 "])
def test_a_count_of_gpus_as_people_type_it(typed):
    assert gpus_with(typed) == ["B200"] * 8


@pytest.mark.parametrize("name", ["H100 NVL", "RTX 4090", "NVIDIA Z900"])
def test_a_name_with_no_count_keeps_the_reports_count(name):
    assert gpus_with(name) == [name] * 2


@pytest.mark.parametrize(
    ("key", "value"), [("gpu", "banana"), ("gpu", "8"), ("gpu", "0 x B200"), ("gpu", "500 x B200"), ("tp", 999)]
)
def test_what_cannot_be_is_refused(key, value):
    with pytest.raises(diagtools.InputError, match=" takes "):
        diagtools.diagnose(dump(), given={key: value})
