"""Nothing is lost, left behind or misread when files and processes misbehave."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import ALL2ALL_ERROR, example, triage

from diagtools.analysis.matching import findings
from diagtools.util.scratch_folder import scratch_beside

REPORT = example("all2all-prepare-workspace")
COMMAND = f"{sys.executable} -m diagtools"


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("report.txt").write_text(REPORT)
    return Path("report.txt")


def shell(line):
    return subprocess.run(["bash", "-c", f"{COMMAND} {line}"], capture_output=True, text=True)


def until(condition):
    deadline = time.monotonic() + 60
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


def test_a_rule_that_raises_is_skipped_and_named(monkeypatch):
    first, *rest = findings.all_failures()
    broken = dataclasses.replace(first, id="broken-rule", assess=lambda report: 1 / 0)
    monkeypatch.setattr(findings, "all_failures", lambda: (broken, first, *rest))
    result = triage(REPORT)
    assert result["status"] == "known" and "`broken-rule` was skipped" in result["warnings"][-1]


def test_a_backlog_replaces_its_own_earlier_output_and_never_a_report(cli, report):
    Path("a.md").write_text("# Backlog of mine\n" + REPORT)
    assert cli("backlog", ".", "-o", "a.md")[0] == 2 and Path("a.md").read_text().endswith(REPORT)
    for name in ("out.md", "out.html", "out.ipynb"):
        assert cli("backlog", ".", "-o", name)[0] == 0
        assert "2 reports" in cli("backlog", ".", "-o", name)[1]
        Path(name).unlink()


def test_a_file_that_is_standard_input_is_not_overwritten(report):
    report.write_text("HF_TOKEN=wombat-42")
    assert shell("redact - -o report.txt < report.txt").returncode == 2
    assert (shell("redact - < report.txt").stdout, report.read_text()) == ("HF_TOKEN=<secret-1>", "HF_TOKEN=wombat-42")


def test_an_output_keeps_its_link_and_its_mode(cli, report):
    Path("real.md").touch(0o600)
    Path("link.md").symlink_to("real.md")
    assert cli("triage", report, "-o", "link.md")[0] == 0
    assert Path("link.md").is_symlink() and "Known failure" in Path("real.md").read_text()
    assert Path("real.md").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_stays_one(cli, report):
    os.mkfifo("pipe.md")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe.md").read_text()), daemon=True)
    reader.start()
    assert cli("triage", report, "-o", "pipe.md")[0] == 0
    reader.join(10)
    assert Path("pipe.md").is_fifo() and "Known failure" in received[0]


def test_the_longest_name_is_written_and_a_longer_one_refused(cli, report):
    assert cli("triage", report, "-o", "x" * 252 + ".md")[0] == 0
    status, _, err = cli("triage", report, "-o", "x" * 300 + ".md")
    assert (status, "name too long" in err) == (2, True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("triage report.txt > /dev/full", "no space left"),
        ("redact report.txt > /dev/full", "no space left"),
        ("triage report.txt >&-", "standard output is closed"),
        ("triage - <&-", "standard input: it is closed"),
    ],
)
def test_a_standard_stream_that_fails_gives_one_line(report, line, cause):
    finished = shell(line)
    assert (finished.returncode, cause in finished.stderr, finished.stderr.count("\n")) == (2, True, 1)


def with_no_reader(arguments, stream, unbuffered):
    """Run a command with one of its streams on a pipe that its reader has left, as `head` does."""
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: pipe}
        variables = {**os.environ, "PYTHONUNBUFFERED": unbuffered}
        return subprocess.run([*COMMAND.split(), *arguments.split()], env=variables, text=True, **streams)


@pytest.mark.parametrize(
    ("arguments", "stream", "unbuffered", "status"),
    [
        ("triage report.txt -o out.ipynb", "stdout", "1", 141),
        ("triage report.txt -o out.md", "stdout", "", 141),
        ("triage report.txt -o out.ipynb", "stderr", "", 0),
        ("diff report.txt report.txt -o out.md", "stdout", "1", 141),
        ("backlog . --json -o out.md", "stdout", "1", 141),
        ("backlog . -o out.md", "stderr", "1", 0),
        ("collect --quick -o out.md", "stdout", "1", 141),
    ],
)
def test_the_file_is_written_though_nobody_reads_the_terminal(report, arguments, stream, unbuffered, status):
    finished = with_no_reader(arguments, stream, unbuffered)
    assert (finished.returncode, "Traceback" in (finished.stderr or "")) == (status, False)
    assert Path(arguments.split()[-1]).stat().st_size > 100


@pytest.mark.parametrize(("redirection", "status"), [(">&-", 0), ("> /dev/full", 2), ("2> /dev/full", 0)])
def test_the_file_is_written_though_the_terminal_is_closed_or_full(report, redirection, status):
    assert shell(f"triage report.txt -o out.md {redirection}").returncode == status
    assert "Known failure" in Path("out.md").read_text()


def test_a_notebook_is_written_though_both_streams_are_closed(report):
    assert shell("triage report.txt -o out.ipynb >&- 2>&-").returncode == 0
    assert "Known failure" in Path("out.ipynb").read_text()


def names_here():
    return sorted(path.name for path in Path().iterdir())


def python(code):
    return subprocess.run([sys.executable, "-c", f"import os, pathlib\n{code}"]).returncode


def test_a_killed_write_leaves_nothing(report):
    code = "from diagtools.output.export.output_path import writing\nwith writing(pathlib.Path('out')) as file:"
    assert python(f"{code} file.write(bytes(99999)); os.kill(os.getpid(), 9)") == -9
    assert names_here() == ["report.txt"]


def test_the_next_write_removes_what_a_killed_one_left_and_not_what_a_live_one_has(cli, report):
    code = "from diagtools.util.scratch_folder import scratch_beside\nwith scratch_beside(pathlib.Path('out')):"
    with scratch_beside(report) as live:
        assert python(f"{code} os.kill(os.getpid(), 9)") == -9 and len(names_here()) == 3
        Path(".diagtools-0123456789ab.partial").touch()  # as earlier releases left them
        assert cli("triage", report, "-o", "out.md")[0] == 0
        assert names_here() == [live.name, "out.md", "report.txt"]


def test_a_closed_standard_error_does_not_spoil_the_json(report):
    report.write_text(REPORT + "\nHF_TOKEN=hf_QwErTyUiOpAsDfGhJkLzXcVbNm1928374650")
    assert json.loads(shell("triage report.txt --json 2>&-").stdout)["status"] == "known"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text[:-1] + ",}", "not valid JSON"),
        (lambda text: text + "\n" + text, "one result alone"),
        (lambda text: '{\n "cells": [\n  {"cell_type"', "notebook is cut short"),
        (lambda text: '{"kind": "reproduction", "format": 1}', "holds no report"),
    ],
)
def test_a_damaged_result_is_not_read_as_a_report_with_no_error(cli, report, damage, cause):
    report.write_text(damage(json.dumps(triage(REPORT))))
    status, _, err = cli("triage", report)
    assert (status, cause in err) == (2, True)


def test_a_result_in_a_fence_is_read_and_one_amid_prose_is_pointed_out():
    stored = triage(REPORT)
    fenced = f"```json\n{json.dumps(stored, indent=1)}\n```\n"
    assert triage(fenced) == stored
    assert "was not read" in triage(f"Here it is:\n{fenced}")["warnings"][-1]


@pytest.mark.parametrize("wrap", [lambda issue: issue, lambda issue: {"action": "opened", "issue": issue}])
def test_the_json_of_an_issue_or_of_its_event_is_read_as_that_issue(wrap):
    result = triage(json.dumps(wrap({"number": 1, "title": "It fails", "body": REPORT}), indent=1))
    assert (result["status"], result["root_error"]["message"] in ALL2ALL_ERROR) == ("known", True)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_backlogs_workers_end_with_it(report, number):
    for copy in range(3000):
        os.link(report, f"{copy}.txt")
    # Nobody reads its output, so it cannot finish.
    parent = subprocess.Popen([*COMMAND.split(), "backlog", ".", "-j", "2", "--json"], stdout=subprocess.PIPE)
    children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
    workers = until(lambda: len(found := children.read_text().split()) > 1 and found)
    parent.send_signal(number)
    parent.communicate()
    until(lambda: not any(map(is_running, workers)))
    assert parent.returncode == (143 if number == signal.SIGTERM else -number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_that_lands_in_a_finalizer_still_stops_the_command(number):
    script = f"""
import signal, sys, time
from diagtools.cli import main
from diagtools.cli.commands import failures

class Signals:
    def __del__(self):
        signal.raise_signal({int(number)})

def run(arguments):
    Signals()
    time.sleep(5)
    return 0

failures.run = run
sys.exit(main())
"""
    done = subprocess.run([sys.executable, "-c", script, "failures"], capture_output=True, text=True)
    assert done.returncode == 128 + number and "Traceback" not in done.stderr


def test_sigterm_while_a_notebook_is_written_leaves_nothing(report, tmp_path):
    (tmp_path / "t").mkdir()
    variables = {**os.environ, "TMPDIR": str(tmp_path / "t")}
    writer = subprocess.Popen([*COMMAND.split(), "triage", report, "-o", "out.ipynb"], env=variables)
    until(lambda: list(Path("t").glob("diagtools-*/kernel.json")))
    writer.terminate()
    assert (writer.wait(), sorted(path.name for path in Path().rglob("*"))) == (143, ["report.txt", "t"])
