import json
import signal
import threading
import time
from types import SimpleNamespace

from diagtools.tasks.replay.run.child_run import _listen_until_ctrl_c
from diagtools.tasks.replay.run.observed import Observed


def test_an_answer_that_is_told_just_after_ctrl_c_is_heard():
    def lines():
        yield json.dumps({"rank": None, "is_serving": True, "exchange": {"number": 1, "path": "/generate"}})
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        time.sleep(0.2)
        yield json.dumps({"rank": None, "exchange": {"number": 1, "status": 200}})

    observed, told = Observed(), lines()
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)  # a test's runner may ignore SIGINT
    try:
        why = _listen_until_ctrl_c(SimpleNamespace(read_line=lambda _: next(told, None)), observed, 60)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert (why, observed.exchanges[1].status, observed.main.facts["is_finished"]) == (None, 200, True)
