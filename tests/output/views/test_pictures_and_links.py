"""What explains a result on a page: its links, its marks and its pictures."""

import dataclasses

import pytest
import replays

import diagtools
from diagtools.analysis.clues.stall import Stall, Waiters
from diagtools.output.views.number_links import pages_of
from diagtools.output.views.render.blocks import Links, Paragraph, Table
from diagtools.output.views.render.html import inline, to_html
from diagtools.output.views.render.markdown import to_markdown
from diagtools.output.views.replay import replay_commits, replay_observations, side_by_side
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.triage import stall_figure
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import LogAgreement, LogDifference
from diagtools.tasks.replay.run.figures import figures_of
from diagtools.tasks.replay.run.logged_reasons import logged_reasons
from diagtools.tasks.replay.run.observed import Observed
from diagtools.tasks.replay.search.commit_results import Change
from diagtools.util.text import code, quoted


def test_a_number_is_a_link_only_to_its_own_project():
    changes = [
        Change("fixes", 0, 0, name=name, number=int(name[-1])) for name in ("#1", "flashinfer#2", "#3", "flashinfer#3")
    ]
    pages = pages_of(replays.replay(replays.run("started"), changes=tuple(changes)))
    html = inline("#1, `#2`, #3, #4 and `fix #1`; it's", pages)
    assert (
        html.count("<a ") == 2 and "vllm-project/vllm/issues/1" in html and "flashinfer-ai/flashinfer/issues/2" in html
    )
    assert html.endswith("#3, #4 and <code>fix #1</code>; it&#x27;s")


@pytest.mark.parametrize("render", [to_html, to_markdown, Terminal().blocks])
@pytest.mark.parametrize("stored", ["ann", "javascript://x/%0Aann()", "https://a.example) @ann (x"])
def test_only_a_web_address_becomes_a_link(render, stored):
    shown = render([Links([stored, "https://github.com/a/b/pull/7"])])
    assert "pull/7" in shown and "ann" not in shown


def test_only_code_is_set_as_code_and_a_title_stays_text():
    html = to_html(
        [Paragraph(f"{code('0.26.0')} {code('NVIDIA B200')} {code('--tp 2')} {quoted('<b>Fix</b> $x$ #1')}")],
        {1: "https://x"},
    )
    assert html.count("<code>") == 1 and "&lt;b&gt;Fix" in html and "<a " not in html and "$x$" not in html


def test_the_strip_has_the_cause_the_report_and_the_fix_in_order():
    cells = replay_commits.life_cells(diagtools.load(recorded_document("replay", "op-schema-enum-default")))
    assert [cell.mark for cell in cells] == ["works", "fails", "fails", "fails", "works"]
    assert [tuple(cell.above) for cell in cells if cell.stands_out] == [
        ("the cause", "#32414"),
        ("the fix", "#32855"),
    ]


@pytest.mark.parametrize("reporter_is_on", ["the cause", "the parent of the fix"])
def test_the_strip_draws_no_commit_twice(reporter_is_on):
    replay = diagtools.load(recorded_document("replay", "op-schema-enum-default"))
    same = replay.runs[replay.caused_by.after if reporter_is_on == "the cause" else replay.fixed_by.before]
    reported = what_ran.main_run(replay)
    moved = dataclasses.replace(reported, commit=same.commit, revision=same.revision)
    runs = tuple(moved if run is reported else run for run in replay.runs)
    cells = replay_commits.life_cells(dataclasses.replace(replay, runs=runs))
    assert len({cell.below.split()[0] for cell in cells}) == len(cells) == 4


def test_both_logs_stand_side_by_side_with_the_differences_marked():
    agreement = LogAgreement(1, (LogDifference("the page", "544", "16"),), (LogDifference("the backend", "A", "A"),))
    _, table = replay_observations.log_section(replays.replay(replays.run("started", log_agreement=agreement)))
    assert table == Table(table.header, [["the page", "`544`", "`16`"], ["the backend", "`A`", "`A`"]], {(0, 2)})


def test_each_stage_lasts_until_the_next():
    observed = Observed(seconds=9, stage_starts={"arguments": 2, "model": 5.5})
    kept = Observed.from_json(observed.to_json())
    assert figures_of(kept)["stage_seconds"] == {"imports": 2, "arguments": 3.5, "model": 3.5}


def test_a_reason_is_a_line_of_the_log_and_no_dump_of_the_settings():
    log = (
        "(Worker_TP0 pid=7) WARNING 01-02 10:00:00 [x.py:1] Custom allreduce is disabled because of PCIe.\n"
        "(Worker_TP1 pid=8) WARNING 01-02 10:00:01 [x.py:1] Custom allreduce is disabled because of PCIe.\n"
        "INFO 01-02 10:00:00 [y.py:2] non-default args: {'disable_custom_all_reduce': True}\n"
    )
    assert logged_reasons(log) == {"all_reduce": ("Custom allreduce is disabled because of PCIe.",)}


@pytest.mark.parametrize("ends", [("yes", "no"), ("a b", "a  b"), ("a b", "a\nb"), ("", "more")])
def test_long_prompts_are_shown_where_they_differ(ends):
    def column(end):
        request = dataclasses.replace(replays.PROBE, origin="given", prompt="word " * 500 + end)
        replay = replays.replay(replays.run("started", requests=(request,)))
        return side_by_side.Column("", replay, replay.runs[0], {})

    table = side_by_side.section([column(end) for end in ends])[0]
    assert table.rows[-1][0] == "Prompt" and table.marked == {(len(table.rows) - 1, 2)}


def test_ranks_in_one_collective_are_told_apart_by_their_callers():
    groups = [
        Waiters((rank,), "all_reduce", "collective", 1, (caller, "run")) for rank, caller in enumerate(("tune", "step"))
    ]
    stall = Stall((), tuple(groups))
    assert [stall_figure._calls(group, stall) for group in groups] == [
        ["run", name, "all_reduce"] for name in ("tune", "step")
    ]
