import itertools
import os
import signal

import pytest

from diagtools.util.errors import InputError
from diagtools.util.workers import on_all_cores


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("diagtools.util.workers.usable_cores", lambda: 2)


def test_an_endless_stream_comes_back_in_order_from_other_processes():
    results = list(itertools.islice(on_all_cores(lambda item: (-item, os.getpid()), itertools.count()), 50))
    assert [(item, made) for item, (made, _) in results] == [(item, -item) for item in range(50)]
    assert os.getpid() not in {pid for _, (_, pid) in results}


def test_a_few_items_start_no_process():
    assert list(on_all_cores(lambda _: os.getpid(), "ab")) == [("a", os.getpid()), ("b", os.getpid())]


def test_a_killed_worker_is_an_error_and_no_gap():
    with pytest.raises(InputError, match="was killed"):
        list(on_all_cores(lambda item: item == 5 and os.kill(os.getpid(), signal.SIGKILL), range(9)))
