"""Fixes and similar issues from the index of a made-up history."""

import json

import pytest
import replays
from histories import BODY, BROKEN, DESCRIPTION, FIX, MENDED, POOL, REPORT, TITLE, busy_project, item
from markdown_it import MarkdownIt
from support import example

import diagtools
from diagtools.engines.vllm import VLLM
from diagtools.output.export.static_page import render_document
from diagtools.upstream.tracker.index_file import index_path

URL = "https://github.com/vllm-project/vllm/pull/400"


@pytest.fixture
def project(offline, tmp_path):
    return busy_project(tmp_path / "clone.git")


@pytest.fixture
def fixed(project, cli):
    project.merge(400, FIX, 22, {POOL: MENDED}, DESCRIPTION)
    project.merge(401, "Tidy the docs of the mamba pool", 22, {"docs/pool.md": "Jamba"}, "With chunked prefill")
    project.merge(403, "Rename some requests", 22, {"docs/other.md": "Words"})
    project.name("tags/v0.3.0")
    project.index(cli)
    return project


def leads_of(text=REPORT, **options):
    return diagtools.find_leads(diagtools.diagnose(text), **options)


def grades(leads):
    return [(fix.number, fix.strength) for fix in leads.fixes]


def words(leads):
    return " ".join(str(leads).split())


def reply_to(text=REPORT):
    return render_document(".md", diagtools.diagnose(text), [], leads_of(text))


def test_the_fix_comes_first_with_its_release_and_why(fixed):
    document = leads_of().to_dict()
    first, second = document["fixes"]
    assert [first[key] for key in ("number", "url", "title", "release", "strength")] == [
        400,
        URL,
        FIX,
        "0.3.0",
        "strong",
    ]
    assert first["why"][:2] == ["It changes the crashing line, in `take`.", "Its description quotes the error."]
    assert second["strength"] == "weak" and diagtools.load(document) == leads_of()


def test_a_strong_lead_opens_the_reply_and_each_page(fixed, cli, tmp_path):
    (tmp_path / "report.txt").write_text(REPORT)
    for suffix in (".md", ".html", ".ipynb"):
        output = tmp_path / f"out{suffix}"
        status, out, _ = cli("triage", tmp_path / "report.txt", "--source", "-o", output)
        assert status == 0 and "Probably fixed by" in out and URL in output.read_text()
        assert "dies after some" not in output.read_text()
    reply = (tmp_path / "out.md").read_text()
    assert reply.startswith("**Probably fixed by vLLM's `#400`.**") and "`0.3.0`" in reply
    assert "#401" not in reply and "To narrow it down" not in reply
    assert "#401" not in output.read_text()  # nothing but its rank speaks for it


def test_a_report_with_no_traceback_is_searched_by_its_words(fixed):
    assert leads_of("vLLM hangs\n\nJamba stops with chunked prefill.").fixes[0].number == 400


def test_git_alone_finds_it(project, cli):
    project.merge(400, FIX, 22, {POOL: MENDED})
    project.items.clear()
    project.index(cli)
    leads = leads_of()
    assert (leads.fixes[0].number, leads.fixes[0].release, leads.similar) == (400, None, ())
    assert "no issues or descriptions" in words(leads)


def test_what_the_reporter_has_already_is_no_candidate(fixed):
    commit = fixed.git("rev-parse", "main~2")[:9]
    for version in ("0.3.0", "0.3.1.dev5", f"0.2.1.dev1+g{commit}"):
        assert 400 not in dict(grades(leads_of(REPORT.replace("0.2.0", version))))
    assert leads_of(REPORT.replace("0.2.0", "0.2.1.dev1+gabcdef0")).fixes[0].number == 400


@pytest.mark.parametrize("doubt", ["a rival", "a revert", "no fix"])
def test_a_doubtful_lead_is_weak_and_stays_out_of_the_reply(project, cli, doubt):
    title = FIX.replace("Fix", "Log") if doubt == "no fix" else FIX
    if doubt == "a rival":
        project.merge(
            399,
            FIX,
            22,
            {POOL: BROKEN.replace("        return self.free_blocks.pop", "       return self.free_blocks.pop")},
            DESCRIPTION,
        )
    project.merge(400, title, 22, {POOL: MENDED}, DESCRIPTION)
    if doubt == "a revert":
        project.commit(f"Undo\n\nThis reverts commit {project.flush()}.", 23)
    project.index(cli)
    assert dict(grades(leads_of()))[400] == "weak" and not leads_of().strong_fix
    assert "No merged change stands out" in str(leads_of()) and "400" not in reply_to()


def test_an_older_change_is_weak_if_nothing_shows_that_the_reporter_lacks_it(project, cli, monkeypatch):
    monkeypatch.setattr("diagtools.tasks.leads.strong_lead._LEAST_SCORE", 0)
    project.merge(400, FIX, 18, {POOL: BROKEN.replace("count //", "1 + count //")}, DESCRIPTION)
    project.index(cli)
    assert grades(leads_of())[0] == (400, "strong")
    assert grades(leads_of(REPORT.replace("vllm==0.2.0", "")))[0] == (400, "weak")


def test_a_few_shared_words_are_not_convincing(project, cli):
    project.merge(400, "Fix a typo in the docs of the pool", 21, {"docs/pool.md": "The pool"})
    project.index(cli)
    assert grades(leads_of()) == [(400, "weak")]


def test_of_two_like_changes_the_one_just_after_the_logs_date_wins(project, cli):
    for number, day in ((400, 16), (401, 22), (402, 200)):
        project.merge(number, FIX, day, {f"vllm/other{number}.py": "x = 1\n"})
    project.index(cli)
    assert leads_of().fixes[0].number == 401
    assert leads_of(REPORT.replace("2025-01-21", "2025-07-19")).fixes[0].number == 402


def test_one_of_two_copies_of_a_line_going_does_not_date_the_traceback(project, cli):
    project.merge(398, "Copy", 16, {POOL: BROKEN + BROKEN.replace("Pool", "Other").replace("take", "get")})
    project.merge(399, "Drop the copy", 17, {POOL: BROKEN})
    project.merge(400, FIX, 60, {"vllm/other.py": "x = 1\n"}, DESCRIPTION)
    project.index(cli)
    assert not any("older or newer" in why for why in next(fix for fix in leads_of().fixes if fix.number == 400).why)


def test_an_outer_frame_counts_too(project, cli):
    project.merge(400, "Small edit", 22, {POOL: MENDED})
    project.index(cli)
    inner = '2025-01-21 10:00:00   File "/venv/site-packages/vllm/other.py", line 9, in pop\n2025-01-21 10:00:00 Index'
    (fix,) = leads_of(REPORT.replace("2025-01-21 10:00:00 Index", inner)).fixes
    assert fix.why[0] == "It changes a line of the traceback, in `take`."


def test_an_earlier_twin_is_listed_and_its_fix_is_a_candidate(project, cli):
    project.items.append(item(350, "Jamba: mamba pool is exhausted", "chunked prefill", 19))
    project.merge(400, "Tweak", 22, body="Fixes #350")
    project.index(cli)
    leads = leads_of()
    assert (leads.similar[0].number, leads.similar[0].fixed_by, leads.similar[0].state) == (350, (400,), "closed")
    assert grades(leads) == [(400, "weak")] and "It fixed a similar issue, `#350`." in leads.fixes[0].why


@pytest.mark.parametrize("text", [REPORT, json.dumps(item(350, TITLE, BODY + "An edit"))], ids=["paste", "JSON"])
def test_a_report_is_not_its_own_twin_and_what_closes_it_is_strong(project, cli, text):
    project.items.append(item(350, TITLE, BODY, 20))
    project.merge(400, "Tweak", 90, body="Closes #350")
    project.index(cli)
    assert grades(leads_of(text)) == [(400, "strong")] and 350 not in [one.number for one in leads_of(text).similar]


def test_a_replay_outranks_the_search(fixed, cli):
    fixed.merge(402, "Rework the pool", 40, {POOL: f"{MENDED}\n"})
    fixed.name("tags/v0.4.0")
    fixed.index(cli)
    runs = replays.run("same-error", "0.2.0"), replays.run("same-error", "0.3.0"), replays.run("started", "0.4.0")
    leads = leads_of(replay=replays.replay(*runs, fixed_in={"vllm": "0.4.0"}))
    assert grades(leads) == [(402, "weak")] and str(leads).count("A replay started on vLLM") == 1


def test_a_confirmed_failure_keeps_its_own_advice(project, cli):
    text = example("all2all-prepare-workspace")
    project.merge(400, f"Fix {diagtools.diagnose(text).report.root_error.message}", 22, body=text)
    project.index(cli)
    assert grades(leads_of(text.replace("0.11.0", "0.2.0")))[:1] == [(400, "weak")]


def test_text_stays_text_in_a_query_and_in_a_page(project, cli):
    project.merge(400, f"{FIX} <script>@someone `[x](http://e.test)", 22, {POOL: MENDED}, DESCRIPTION)
    project.index(cli)
    hostile = REPORT.replace(TITLE, f"{TITLE} \" OR title:* NEAR(a b) NOT '); DROP TABLE changes; -- \0 \ud800")
    html = MarkdownIt("commonmark").render(reply_to(hostile))
    assert "&lt;script&gt;" in html and "<script" not in html and 'href="http://e.test' not in html
    stored = leads_of().to_dict()
    stored["fixes"][0]["url"] = "https://e.test/"
    with pytest.raises(diagtools.InputError, match="outside its project"):
        diagtools.load(stored)


def test_with_no_index_or_a_damaged_one_it_says_so(offline):
    assert leads_of().to_dict()["fixes"] == [] and "diagtools index vllm-project/vllm" in words(leads_of())
    index_path(VLLM).parent.mkdir(parents=True)
    index_path(VLLM).write_text("not a database, and long enough to be read")
    assert "cannot be used" in words(leads_of()) and "Nothing convincing" not in str(leads_of())


def test_a_backlog_lists_the_open_reports_that_a_release_has_probably_fixed(fixed, cli, tmp_path):
    issues = [
        item(500, TITLE, BODY, 20, state="OPEN"),
        item(501, TITLE, BODY, 20),
        item(502, "Slow", "vllm", state="OPEN"),
    ]
    (tmp_path / "issues.json").write_text(json.dumps(issues))
    lines = map(json.loads, cli("backlog", tmp_path / "issues.json", "--json")[1].splitlines())
    assert [line["probably_fixed_by"] and line["probably_fixed_by"]["release"] for line in lines] == [
        "0.3.0",
        None,
        None,
    ]
    backlog = diagtools.triage_backlog(tmp_path / "issues.json")
    assert "Probably fixed" in str(backlog) and diagtools.load(backlog.to_dict()) == backlog


def test_a_regression_gets_the_likeliest_changes_of_its_range(project, cli):
    project.merge(410, "Rework the mamba pool for chunked prefill", 20, {POOL: MENDED})
    project.merge(411, "[Docs] Mamba pool and chunked prefill", 20, {"docs/pool.md": "Jamba"})
    project.name("tags/v0.3.0")
    project.merge(412, "Speed up the mamba pool under chunked prefill", 30, {POOL: BROKEN})
    project.name("tags/v0.4.0")
    project.index(cli)
    leads = leads_of(f"{TITLE}\n\nIt works on vLLM 0.2.0, but fails on vLLM 0.3.0.")
    assert [(change.number, change.strength) for change in leads.culprits] == [(410, "weak")]
    assert leads.changes_in_range == 2 and "What may have broken it" in words(leads)
    assert diagtools.load(leads.to_dict()) == leads and leads_of().culprits == ()
