import gzip
import io
import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest
from support import FOUNDING, example, triage

import diagtools
from diagtools.analysis.matching.catalogue import all_failures, file_of, get_failure
from diagtools.output.views.render.blocks import Paragraph
from diagtools.output.views.terminal import Terminal

REPORT = example("trtllm-page-size")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"\0" * 4096, "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "an image"),
        (b"\xff\xd8\xff\xe0", "an image"),
        (gzip.compress(b"log", mtime=0)[:-9], "damaged or cut archive"),
        (b"\x28\xb5\x2f\xfd zstd", "unpack it first"),
        (random.Random(0).randbytes(3000), "binary data"),
    ],
)
def test_unusable_input_gets_one_line_and_status_2(cli, tmp_path, content, cause):
    report, output = tmp_path / "report.txt", tmp_path / "out.ipynb"
    if content is not None:
        report.write_bytes(content)
    status, out, err = cli("triage", report, "-o", output)
    assert (status, out, err.count("\n"), cause in err, output.exists()) == (2, "", 1, True, False)


@pytest.mark.parametrize(
    "content",
    [
        b"\xff\x00\x80 stray\n" + REPORT.encode(),
        REPORT.encode().replace(b"RuntimeError", b"\x00RuntimeError"),
        REPORT.encode().replace(b"(Worker", b"\xe9(Worker"),
        b"\0" * 100_000 + REPORT.encode(),
        REPORT.encode("utf-16"),
        REPORT.encode("utf-16-le"),
    ],
    ids=range(6),
)
def test_stray_bytes_and_utf16_stop_nothing(cli, tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    status, out, _ = cli("triage", tmp_path / "log", "--json")
    assert (status, json.loads(out)["findings"][0]["confidence"]) == (0, "confirmed")


def test_files_and_stdin_are_parts_of_one_report(cli, tmp_path, monkeypatch):
    environment, _, log = REPORT.partition("The first request fails:")
    (tmp_path / "env.txt").write_text(environment)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log.encode())))
    result = json.loads(cli("triage", tmp_path / "env.txt", "-", "--json")[1])
    assert (result["findings"][0]["confidence"], result["root_error"]["source"]) == ("confirmed", "stdin")


def test_json_is_what_the_api_gives(cli, tmp_path):
    (tmp_path / "report").write_text(REPORT)
    assert json.loads(cli("triage", tmp_path / "report", "--json")[1]) == triage(REPORT)


@pytest.mark.parametrize("failure", all_failures(), ids=lambda failure: failure.id)
def test_the_terminal_gives_the_verdict_first_on_one_screen(failure):
    lines = Terminal(width=100).diagnosis(diagtools.diagnose(example(failure.id))).splitlines()
    assert lines[0].startswith(
        (
            f"Known failure: {failure.id}",
            f"Known symptom, unknown cause: {failure.id}",
            "No error seen",
            "Wrong output",
            "Low speed",
            "A hang",
        )
    )
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["triage", "report.md", "-o", "out.pdf"], "must end in"),
        (["triage", "report.md", "-o", "nowhere/out.md"], "no folder"),
        (["triage", "report.md", "-o", "report.md"], "also an input"),
        (["triage", "."], "is a directory"),
        (["reproduce"], "--all"),
        (["reproduce", "nonesuch"], "trtllm-page-size"),
        (["reproduce", "--all", "--release", "0.12.0"], "PACKAGE==VERSION"),
        (["failures", "--example"], "give a failure's id"),
    ],
)
def test_bad_usage_names_its_cause_and_loses_nothing(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.md").write_text(REPORT)
    status, out, err = cli(*arguments)
    assert (status, out, cause in err) == (2, "", True)
    assert (tmp_path / "report.md").read_text() == REPORT


def test_failures_lists_explains_and_gives_examples(cli):
    listed = json.loads(cli("failures", "--json")[1])
    assert [entry["id"] for entry in listed] == [failure.id for failure in all_failures()]
    modes = {entry["id"]: " ".join(entry["modes"]) for entry in listed}
    assert [modes[name] for name in FOUNDING] == ["cpu", "cpu gpu", "cpu", "cpu gpu", "cpu gpu"]
    assert modes["trtllm-allreduce-slow-on-bridges"] == ""
    assert "17 pages of 32" in cli("failures", "trtllm-page-size")[1]
    assert cli("failures", "trtllm-page-size", "--example")[1] == REPORT


def test_the_parent_imports_no_heavy_library(offline):
    script = (
        "import sys; from diagtools.cli import main; main(['triage', '-', '--reproduce']);"
        "print({'torch', 'matplotlib', 'nbformat'} & set(sys.modules))"
    )
    finished = subprocess.run([sys.executable, "-c", script], input=REPORT, capture_output=True, text=True, check=True)
    assert finished.stdout.splitlines()[-1] == "set()"


def test_ctrl_c_during_the_notebook_ends_cleanly_and_keeps_the_old_file(offline, tmp_path):
    (tmp_path / "torch.py").write_text("import os, time\nopen(os.environ['MARK'], 'w').close()\ntime.sleep(5)")
    output, mark = tmp_path / "out.ipynb", tmp_path / "started"
    output.write_text("earlier")
    command = subprocess.Popen(
        [sys.executable, "-m", "diagtools", "reproduce", "--all", "-o", output],
        env={**os.environ, "PYTHONPATH": str(tmp_path), "MARK": str(mark)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )
    while not mark.exists() and command.poll() is None:
        time.sleep(0.05)
    command.send_signal(signal.SIGINT)
    err = command.communicate(timeout=60)[1]
    assert (command.returncode, "Traceback" in err, output.read_text()) == (130, False, "earlier")


def test_a_failure_without_a_reproducer_says_so(cli):
    status, out, _ = cli(
        "triage", file_of(get_failure("trtllm-allreduce-slow-on-bridges"), "example.txt"), "--reproduce"
    )
    assert status == 0 and "it has no reproducer" in out


@pytest.mark.parametrize("padding", [0, 2 << 20], ids=["small", "streamed"])
def test_a_windows_code_page_keeps_its_quotes_and_does_not_split_a_secret(cli, tmp_path, padding):
    text = "vllm serve m --tokenizer-mode\xa0\u201cbig one\u201d\nValueError: refused password=Pa\xdfwort4711xyz\n"
    (tmp_path / "log").write_bytes(text.encode("cp1252") + b"INFO all is well\n" * (padding // 17))
    out = cli("triage", tmp_path / "log", "--json")[1]
    assert json.loads(out)["settings"]["tokenizer_mode"] == "big one" and "4711" not in out and "\\udc" not in out


def test_a_long_link_is_neither_cut_nor_broken():
    url = f"https://docs.example.org/{'deep/' * 30}page.html"
    assert url in Terminal(width=60).blocks([Paragraph(f"See {url} for more.")]).split()
