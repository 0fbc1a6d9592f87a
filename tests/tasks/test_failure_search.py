import pytest
from support import ALL2ALL_ERROR

from diagtools.tasks.triage.failure_search import search_failures


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("libcudart", "cuda-runtime-lib-missing"),
        ("802", "fabric-manager-802"),
        ("driver too old", "driver-too-old"),
        (f"(EngineCore pid=4) {ALL2ALL_ERROR}", "all2all-prepare-workspace"),
    ],
)
def test_a_failure_is_found_by_words_of_its_error(query, first):
    assert first in [failure.id for failure in search_failures(query)[:2]]


def test_words_that_no_failure_has_find_nothing():
    assert search_failures("banana smoothie") == []
