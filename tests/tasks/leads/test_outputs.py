"""`triage --source` and the panel's button."""

import json

import pytest
from histories import DESCRIPTION, FIX, busy_project
from lab import wait_until
from panels import copied, investigate, shown
from repositories import Repository
from support import cell_outputs

from diagtools.engines.vllm import VLLM
from diagtools.upstream.revisions.own_clone import clone_folder

REPORT = """Traceback (most recent call last):
  File "/venv/site-packages/vllm/pool.py", line 2, in take
    return free.pop()
IndexError: pop from empty list
"""


@pytest.fixture
def report(index, tmp_path):
    """Give the path of a report whose crashing function changes in 0.2.0."""
    index.publish("0.1.0", {"vllm/pool.py": "def take():\n    return free.pop()\n"})
    files = {"vllm/__init__.py": "", "vllm/pool.py": "def take():\n    return free.pop()\n"}
    clone = Repository(tmp_path / "upstream", 1_700_000_000, files)
    clone.git("tag", "v0.1.0")
    clone.commit("Top up (#2)", {"vllm/pool.py": "def take():\n    refill()\n    return free.pop()\n"})
    clone.git("tag", "v0.2.0")
    clone.git("clone", "--quiet", "--bare", ".", clone_folder(VLLM))
    (tmp_path / "report.txt").write_text(REPORT)
    return tmp_path / "report.txt"


@pytest.fixture
def panel(report, opened):
    """Give an open triage panel with the report pasted in."""
    panel = opened("triage")
    panel.intake.box.text.value = REPORT
    return panel


def test_only_the_flag_fetches(cli, report, index):
    assert "leads" not in json.loads(cli("triage", report, "--json")[1]) and not index.requests
    leads = json.loads(cli("triage", report, "--source", "--json")[1])["leads"]
    assert (leads["kind"], leads["sites"][0]["changes"][0]["release"]) == ("leads", "0.2.0")


@pytest.mark.parametrize("suffix", [".html", ".ipynb"])
def test_the_terminal_and_each_page_have_the_diff(cli, report, suffix):
    output = report.with_suffix(suffix)
    status, printed, _ = cli("triage", report, "--source", "-o", output)
    written = "".join(cell_outputs(output, "text/html")) if suffix == ".ipynb" else output.read_text()
    assert status == 0 and all("+    refill()" in text and "only a guess" in text for text in (printed, written))


def test_the_reply_passes_no_guess_to_the_reporter(cli, report):
    status, printed, _ = cli("triage", report, "--source", "-o", report.with_suffix(".md"))
    reply = report.with_suffix(".md").read_text()
    assert status == 0 and "refill" in printed and "IndexError" in reply
    assert "refill" not in reply and "0.2.0" not in reply


def test_offline_it_says_so_and_gives_the_rest(cli, report, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    status, printed, _ = cli("triage", report, "--source")
    assert status == 0 and "IndexError: pop from empty list" in printed and "Incomplete." in printed


def test_the_button_can_be_cancelled_and_its_leads_last_until_the_report_changes(panel, index, tmp_path):
    index.answers.clear()
    panel.timeline.run["index"].click()
    wait_until(lambda: any(path.startswith("/files/") for path in index.requests))
    panel.timeline.step.cancel_button.click()
    assert "Cancelled" in panel.timeline.step.status.text and "refill" not in shown(panel)

    index.answers.set()
    investigate(panel, "index")
    assert "+    refill()" in shown(panel)
    assert "0.2.0" not in copied(panel)
    panel.intake.box.text.value = "ValueError: another"
    assert "refill" not in shown(panel)


def test_the_button_searches_the_index_by_the_reports_own_words(panel, cli, tmp_path):
    project = busy_project(tmp_path / "clone.git")
    project.merge(400, FIX, 22, body=DESCRIPTION)
    project.index(cli)
    panel.intake.box.text.value = "[Bug]: mamba pool hangs with chunked prefill\n\nJamba stops."
    investigate(panel, "index")
    assert "#400" in shown(panel)
