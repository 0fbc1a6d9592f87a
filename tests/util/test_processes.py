"""The supervisor of children. How each of its three users takes a hang or a crash is tested with them."""

import os
import sys
import time
from pathlib import Path

from diagtools.util.processes import Child, killing_descendants

SLEEPER = "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session={}).pid, flush=True); input()"


def python(script, variables=os.environ, **options):
    return Child([sys.executable, "-c", script], variables, listens=True, **options)


def dies(pid):
    for _ in range(500):
        try:
            if Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


def test_silence_and_the_end_are_different_answers(tmp_path):
    with (tmp_path / "log").open("wb") as log:
        child = python("import sys; print(input() * 2); sys.exit('last words')", log=log)
        assert (child.read_line(0.05), child.status) == (None, None)
        child.send("ab")
        assert [child.read_line(30) for _ in range(3)] == ["abab\n", "", ""]
    child.send("to the dead")
    child.close_input()
    assert (child.status, (tmp_path / "log").read_text()) == (1, "last words\n")


def test_a_kill_reaches_the_process_group():
    child = python(SLEEPER.format(False))
    sleeper = int(child.read_line(30))
    child.kill()
    assert dies(sleeper)


def test_the_guard_reaches_a_process_that_left_the_group():
    with killing_descendants() as mark:
        child = python(SLEEPER.format(True), {**os.environ, **mark})
        sleeper = int(child.read_line(30))
    child.close_input()
    assert dies(sleeper)
