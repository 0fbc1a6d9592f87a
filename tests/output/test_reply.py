import json
import re

import pytest
from markdown_it import MarkdownIt
from support import dump, example, leaks_in, leaky_report, reproduced

import diagtools
from diagtools.analysis.matching.catalogue import bundled_failures
from diagtools.output.export import install_url
from diagtools.output.export.static_page import render_document
from diagtools.output.views.render.blocks import Paragraph, Verbatim
from diagtools.output.views.render.markdown import COMMENT_LIMIT, to_comment


def reply(text):
    """Return the Markdown reply to a report's text."""
    return render_document(".md", diagtools.diagnose(text), [])


def note_of(text):
    """Return what a reply shows outside its folds."""
    return text.partition("<details><summary>Details")[0]


CRASH = 'Traceback (most recent call last):\n  File "vllm/v1/engine/core.py", line 1, in step\nKeyError: 3\n'
WHOLE = f"{dump()}\nvllm serve org/m --kv-cache-dtype fp8\ncurl localhost:8000/v1/completions\n{CRASH}"


def test_the_reply_has_the_cause_and_what_to_do_and_folds_the_rest():
    text = reply(example("mnnvl-null-multicast"))
    marks = ("**Known failure:**", "Turn the fusion off", "<details><summary>Details", "| Condition |", "```mermaid")
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places) and places[0] == 0


@pytest.mark.parametrize("failure", bundled_failures(), ids=lambda failure: failure.id)
def test_no_reply_has_a_placeholder_a_file_name_or_a_note_for_the_triager(failure):
    text = reply(example(failure.id))
    assert not re.search(r"DIAGTOOLS_|`diagtools |Ask for |duplicates|Not the defaults", note_of(text))
    assert not re.search(r"\breport:\d", text)
    assert note_of(text).partition("To narrow it down")[2].count("\n- ") <= 3


@pytest.mark.parametrize(
    ("vllm", "commands"),
    [("0.11.0", []), ("0.12.0", ["--installed"]), ("0.11.1rc3.dev47+g074475541", ["diagtools replay", "--installed"])],
)
def test_only_the_triager_is_told_the_command_that_settles_a_version(vllm, commands):
    text = f"{dump(vllm)}AttributeError: 'FlashInferAllToAllManager' object has no attribute 'prepare_workspace'\n"
    diagnosis = diagtools.diagnose(text)
    to_settle = diagnosis.to_dict()["findings"][0]["to_settle"]
    for shown in (to_settle, str(diagnosis), render_document(".html", diagnosis, [])):
        assert [command for command in ("diagtools replay", "--installed") if command in shown] == commands
    assert "`diagtools " not in reply(text)


def test_the_proof_is_one_line():
    results = list(reproduced(["all2all-prepare-workspace"]).values())
    text = render_document(".md", diagtools.diagnose(example("all2all-prepare-workspace")), results)
    (line,) = [line for line in note_of(text).splitlines() if line.startswith("**Reproduced:**")]
    assert "vLLM 0.11.0 gave the reported error, and vLLM 0.11.1 did not" in line and "partly simulated" in line


def test_an_unknown_error_asks_only_for_what_is_missing():
    assert all(asked in reply(CRASH) for asked in ("The whole launch command", "collect-env", "The request"))
    assert note_of(reply(WHOLE)).strip() == ""


def test_our_collector_is_asked_for_only_where_it_can_be_installed(monkeypatch):
    assert "uvx" not in render_document(".md", diagtools.diagnose(WHOLE), [])
    monkeypatch.setenv("DIAGTOOLS_SOURCE", "git+https://github.com/org/diagtools")
    assert "uvx --from 'git+https://github.com/org/diagtools' diagtools collect --python" in reply(CRASH)
    assert "uvx" not in reply(WHOLE)


@pytest.mark.parametrize(
    ("text", "is_worth"),
    [
        (WHOLE, False),
        ("Which parser should I use?\n\nThe docs name two.", False),
        ("It crashes\n\n![image](https://example.org/1.png)", True),
        (WHOLE.replace("KeyError: 3", "RuntimeError: CUDA error: misaligned address"), True),
        (example("all2all-prepare-workspace"), True),
    ],
    ids=["unknown", "question", "screenshot", "rerun", "known"],
)
def test_the_triager_is_told_when_the_reply_has_nothing(cli, tmp_path, text, is_worth):
    (tmp_path / "report.txt").write_text(text)
    _, out, err = cli("triage", tmp_path / "report.txt", "--json", "-o", tmp_path / "reply.md")
    assert (json.loads(out)["worth_posting"], "not worth posting" in err) == (is_worth, not is_worth)


def test_wrong_output_gets_the_silent_failure_that_fits():
    diagnosis = diagtools.diagnose(example("topk-weights-int32"))
    assert diagnosis.report_kind == "wrong-output" and diagnosis.worth_posting
    assert "as int32" in note_of(render_document(".md", diagnosis, []))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://ann:pw@github.com/org/diagtools.git", "git+https://github.com/org/diagtools"),
        ("ssh://git@github.com/org/diagtools", "git+https://github.com/org/diagtools"),
        ("https://git.corp.example/org/diagtools", None),
        ("https://notgithub.com/org/diagtools", None),
    ],
)
def test_only_a_public_repository_is_named(monkeypatch, tmp_path, url, expected):
    (tmp_path / "diagtools-1.dist-info").mkdir()
    (tmp_path / "diagtools-1.dist-info/direct_url.json").write_text(json.dumps({"url": url}))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("DIAGTOOLS_SOURCE", raising=False)
    monkeypatch.setattr(install_url, "PACKAGE_FOLDER", str(tmp_path / "diagtools"))
    assert install_url.public_source() == expected


def test_a_comment_always_fits_and_leaves_no_fence_open():
    text = to_comment(
        [Paragraph("The verdict."), Verbatim("é" * 70_000), *[Verbatim("x" * 900)] * 90, Paragraph("End.")]
    )
    tokens = MarkdownIt().parse(text)
    assert len(text.encode()) <= COMMENT_LIMIT and (tokens[1].content, tokens[-2].content) == ("The verdict.", "End.")


@pytest.mark.parametrize("suffix", ["md", "html", "ipynb"])
def test_planted_secrets_of_every_kind_are_absent(cli, tmp_path, suffix):
    (tmp_path / "report.txt").write_text(leaky_report())
    _, out, err = cli("triage", tmp_path / "report.txt", "--json", "-o", tmp_path / f"out.{suffix}")
    assert leaks_in(out + err + (tmp_path / f"out.{suffix}").read_text()) == []
    assert "Redacted" in err and "looks like a live token" in err
    assert len(leaks_in(cli("triage", tmp_path / "report.txt", "--json", "--no-redact")[1])) == 11


def test_facts_set_by_hand_change_the_verdict_and_travel_with_it(cli, tmp_path):
    (tmp_path / "report.txt").write_text(dump("0.26.0", gpu="NVIDIA H200", link=None))

    def findings(name, *facts):
        result = json.loads(cli("triage", tmp_path / name, "--json", *(f"--set={fact}" for fact in facts))[1])
        (tmp_path / "result.json").write_text(json.dumps(result))
        return [(found["id"], found["conditions"][0]["origin"]) for found in result["findings"]]

    assert findings("report.txt") == findings("report.txt", "tp=2", "multicast=yes") == []
    assert (
        findings("report.txt", "tp=2", "multicast=no") == findings("result.json") == [("mnnvl-null-multicast", "user")]
    )
    assert findings("report.txt", "tp=2", "gpu=2 x H100 NVL", "vllm=0.27.0")[0][0] == "trtllm-allreduce-slow-on-bridges"


@pytest.mark.parametrize(
    ("fact", "cause"),
    [
        ("tp", "KEY=VALUE"),
        ("tp=two", "whole number"),
        ("vlm=1", "no rule reads"),
        ("vllm=new", "takes a version"),
        ("multicast=maybe", "yes or no"),
    ],
)
def test_a_fact_that_cannot_be_used_is_refused(cli, tmp_path, fact, cause):
    (tmp_path / "report.txt").write_text(dump())
    status, _, err = cli("triage", tmp_path / "report.txt", "--set", fact)
    assert status == 2 and cause in err
