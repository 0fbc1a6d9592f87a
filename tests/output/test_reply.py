import json

import pytest
from markdown_it import MarkdownIt
from support import dump, example, leaks_in, leaky_report

import diagtools
from diagtools.output.export import install_url
from diagtools.output.export.static_page import render_document
from diagtools.output.views.blocks import Paragraph, Verbatim
from diagtools.output.views.markdown import COMMENT_LIMIT, to_comment


def reply(text):
    """Return the Markdown reply to a report's text."""
    return render_document(".md", diagtools.diagnose(text), [])


def test_the_reply_has_verdict_fix_evidence_trace_and_questions_in_order(monkeypatch):
    monkeypatch.setenv("DIAGTOOLS_SOURCE", "git+https://github.com/org/diagtools")
    text = reply(example("mnnvl-null-multicast"))
    command = "uvx --from 'git+https://github.com/org/diagtools' diagtools collect --python"
    marks = ("**Known failure", "Turn the fusion off", "### Evidence", "```mermaid", "### What we need", command)
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places) and places[0] == 0


def test_an_unknown_error_asks_for_what_is_missing():
    text = reply('Traceback (most recent call last):\n  File "vllm/a.py", line 1, in f\nKeyError: 3\n')
    assert "Unknown error" in text and "The whole launch command" in text and "Search the engine" not in text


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
