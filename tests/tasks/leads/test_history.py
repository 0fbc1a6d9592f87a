"""Finding a crashing function in made-up releases, and following it through git."""

import json
import os
from pathlib import Path

import pytest
from repositories import Repository
from support import ILLEGAL_ACCESS, STORED, dump, example, printed

import diagtools
from diagtools.output.export.static_page import render_document
from diagtools.output.views.render.html import to_html
from diagtools.output.views.render.markdown import to_markdown
from diagtools.output.views.result_views import page as result_page
from diagtools.tasks.leads import lead_search

PATH = "vllm/core/pool.py"
BROKEN = '''import math


class Pool:
    def take(self, count: Optional[int], spare=None):
        """Take some."""
        wanted = math.ceil(count / self.size)
        if wanted > len(self.free):
            raise ValueError(f"The pool has too few blocks: {wanted}")
        taken = self.free[:wanted]
        return taken
'''
RESTYLED = BROKEN.replace("Take some.", "Take a few.\n\n        More words.\n        ").replace(
    "Optional[int]", "int | None"
)
RESTYLED = RESTYLED.replace("ceil(count / self.size)", "ceil(\n            count / self.size,  # round up\n        )")
RESTYLED = RESTYLED.replace('f"The pool has too few ', "'The pool has ' f\"too few ")
GUARDED = RESTYLED.replace("        if wanted >", "        self.reclaim()\n        if wanted >")
SOFTENED = GUARDED.replace("raise ValueError('The pool has '", "return self.wait('Short: '")
RAISES = 'raise ValueError(f"The pool has too few blocks: {wanted}")'


def crash(version="0.1.0", path=PATH, line=9, function="take", echoed=RAISES):
    """Return a report of a crash in `Pool.take`, or in the frame given."""
    frame = f'  File "/venv/site-packages/{path}", line {line}, in {function}\n'
    if echoed:
        frame += f"    {echoed}\n"
    ending = "ValueError: The pool has too few blocks: 9\n"
    return (dump(version) if version else "") + f"Traceback (most recent call last):\n{frame}{ending}"


def publish(index, *releases):
    """Publish the releases as 0.1.0, 0.2.0 and so on."""
    for minor, files in enumerate(releases, 1):
        index.publish(f"0.{minor}.0", files if isinstance(files, dict) else {PATH: files})


def leads_of(text):
    """Return the leads for the text of a report."""
    return diagtools.find_leads(diagtools.diagnose(text))


def changes(leads):
    """Return each change to the first site: what changed, the release before it, and its release."""
    return [(change.of, change.previous, change.release) for change in leads.sites[0].changes]


def words(leads):
    """Return the printed leads as one line."""
    return " ".join(str(leads).split())


@pytest.mark.parametrize("version", [None, "0.1.dev77+g1234abc", "0.19.1rc1.dev5", "0.30.0"])
def test_the_releases_that_fit_are_found_when_the_version_is_missing_vague_or_wrong(index, version):
    shifts = [*range(20), 20, 20, 20, *range(21, 38)]
    publish(index, *("\n" * shift + (BROKEN if shift < 25 else SOFTENED) for shift in shifts))
    [site] = leads_of(crash(version, line=29)).sites
    assert (site.fitting[0], site.fitting[-1], site.release, site.line_fit) == ("0.21.0", "0.23.0", "0.21.0", "exact")


@pytest.mark.parametrize(
    ("frame", "fit", "told"),
    [
        ({"line": 40}, "shifted", "line at 9 instead"),
        ({"echoed": "self.patched()"}, "absent", "does not have the traceback's line"),
        ({"echoed": None}, "unverified", "shows no source line"),
        ({"function": "give"}, None, "no such code"),
    ],
)
def test_a_frame_that_does_not_fit_is_said_not_to(index, frame, fit, told):
    publish(index, BROKEN, GUARDED.replace("take", "grab"))
    leads = leads_of(crash(**frame))
    assert (leads.sites[0].release, leads.sites[0].line_fit, told in words(leads)) == ("0.1.0", fit, True)


def test_a_release_with_no_wheel_is_stood_in_for_and_the_gap_is_reported(index):
    publish(index, "\n" + BROKEN, GUARDED)
    told = words(leads_of(crash("0.0.9")))
    assert "0.0.9 could not be read" in told and "A change before vLLM 0.1.0 is not seen" in told


def test_an_echoed_line_that_was_redacted_still_fits(index):
    publish(index, BROKEN)
    [site] = leads_of(crash(echoed='raise ValueError(<secret-1> has too few blocks: {wanted}")')).sites
    assert site.line_fit == "exact"


def test_each_project_gets_a_lead_and_the_engines_pin_tells_flashinfers_release(index):
    caller, callee = "def run():\n    plan()\n", "def plan():\n    launch()\n"
    index.publish("0.1.0", {"vllm/run.py": caller}, ["flashinfer-python==0.6.0"])
    index.publish("0.2.0", {"vllm/run.py": caller.replace("plan()", "plan(1)")})
    for version in ("0.5.0", "0.6.0", "0.7.0"):
        index.publish(version, {"flashinfer/plan.py": callee}, project="flashinfer-python")
    inner = '  File "/venv/site-packages/flashinfer/plan.py", line 2, in plan\n    launch()\nValueError'
    text = crash(path="vllm/run.py", line=2, function="run", echoed="plan()").replace("ValueError", inner)
    found = [(site.project, site.release) for site in leads_of(text).sites]
    assert found == [("flashinfer-python", "0.6.0"), ("vllm", "0.1.0")]


def test_a_second_search_asks_nothing_and_offline_the_cache_serves(index, offline, monkeypatch):
    publish(index, BROKEN, GUARDED)
    first, asked = leads_of(crash()), len(index.requests)
    assert first.downloaded_bytes == index.sent
    assert (leads_of(crash()).sites, len(index.requests)) == (first.sites, asked)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    os.utime(offline / "index" / "vllm.txt", (0, 0))
    assert leads_of(crash()).sites == first.sites and "Incomplete." in words(leads_of(crash()))


def test_offline_with_an_empty_cache_it_says_so(offline):
    assert "could not be read" in words(leads_of(crash())) and "no index" in words(leads_of(crash()))


def test_a_damaged_cache_is_fetched_again(index, offline):
    publish(index, BROKEN, GUARDED)
    first = leads_of(crash())
    for file in filter(Path.is_file, offline.rglob("*")):
        file.write_text("[1, 2")
    assert leads_of(crash()).sites == first.sites


def test_a_server_that_ignores_ranges_is_left_at_once(index):
    for minor in (1, 2, 3):
        index.publish(f"0.{minor}.0", {PATH: BROKEN}, padding=24 << 20 if minor == 1 else 0)
    index.serves_ranges = False
    assert "does not serve parts of a wheel" in words(leads_of(crash()))
    assert len(index.requests) == 2 and index.sent < 12 << 20  # what the sockets' buffers took


def test_the_budget_is_kept_and_what_was_read_is_given(index, monkeypatch):
    publish(index, *("\n" * shift + BROKEN for shift in range(30)))
    monkeypatch.setattr(lead_search, "BUDGET", 4000)
    leads = leads_of(crash(line=35))
    assert index.sent <= 4000 and "limit" in leads.problems[0]


def test_a_reports_paths_and_versions_reach_no_url_and_no_file_name(index, offline):
    publish(index, BROKEN, GUARDED)
    leads = leads_of(crash("0.1.0/../../odd", path="vllm/../../odd.py"))
    assert leads.sites[0].function is None
    assert not [name for name in (*index.requests, *map(str, offline.parent.rglob("*"))) if "odd" in name]


def test_a_report_with_no_frame_and_no_version_fetches_nothing(index):
    assert "has no code of the engine" in words(leads_of("ValueError: no")) and not index.requests


def test_a_format_1_result_opens_whole():
    stored = json.loads((STORED / "leads-1.json").read_text())
    opened = diagtools.load(stored)
    assert opened.to_dict()["skew"][0].items() >= stored["skew"][0].items()
    assert opened.to_dict()["sites"][0]["changes"][0].items() >= stored["sites"][0]["changes"][0].items()
    assert "+ self.reclaim()" in words(opened)
    with pytest.raises(diagtools.InputError, match="damaged"):
        diagtools.load({**stored, "sites": [{"project": "other"}]})


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (example("all2all-prepare-workspace"), "The failure is known"),
        (crash().replace("ValueError: The pool", "torch.OutOfMemoryError: CUDA out of memory. The pool"), "Memory"),
        (crash().replace("ValueError: The pool", "MemoryError: The pool"), "Memory"),
        (crash().replace("ValueError: The pool has too few blocks: 9", ILLEGAL_ACCESS), "some later call"),
    ],
    ids=["confirmed", "GPU memory", "host memory", "device fault"],
)
def test_no_lead_where_the_crash_site_says_nothing(index, text, why):
    publish(index, BROKEN, GUARDED)
    leads = leads_of(text)
    assert not leads.sites and why in leads.to_dict()["withheld"] and "No lead is given" in words(leads)
    assert "--source" not in printed(text)


def two_frames(version, inner_line):
    """Return a report of the crash in `Pool.take`, with the frame of its caller."""
    outer = '  File "/venv/site-packages/vllm/core/step.py", line 2, in step\n    return pool.take(wanted_now)\n'
    return crash(version, line=inner_line).replace("  File", f"{outer}  File")


STEP = {"vllm/core/step.py": "def step():\n    return pool.take(wanted_now)\n"}


def test_a_build_between_two_releases_starts_from_the_earlier_one(index):
    publish(index, *({PATH: text, **STEP} for text in (BROKEN, BROKEN, GUARDED, GUARDED)))
    report = two_frames(None, 40).replace(RAISES, "if wanted > len(self.free):")  # line 40 is nearer in the later one
    (site,) = leads_of(report).sites
    assert site.release == "0.2.0"


def test_a_build_with_code_that_no_earlier_release_has_is_told_of_the_first_that_does(index):
    publish(index, STEP, {PATH: GUARDED, **STEP}, {PATH: GUARDED, **STEP})
    leads = leads_of(two_frames(None, 40).replace(RAISES, "if wanted > len(self.free):"))
    assert changes(leads) == [("build", "0.1.0", "0.2.0")] and "which may have the fix already" in words(leads)


def test_a_traceback_from_another_release_is_said_first(index):
    publish(index, {PATH: BROKEN, **STEP}, {PATH: f"\n\n{BROKEN}", **STEP})
    diagnosis = diagtools.diagnose(two_frames("0.2.0", 9))
    leads = diagtools.find_leads(diagnosis)
    assert words(leads).startswith("Has it been fixed? The traceback is not from vLLM 0.2.0.")
    assert render_document(".md", diagnosis, [], leads).startswith("**The traceback is not from vLLM 0.2.0.**")
    assert "not from" not in words(leads_of(two_frames("0.1.0", 9)))
    thread = {"title": "It fails", "body": dump("0.2.0"), "comments": [{"body": two_frames(None, 9)}]}
    assert "not from" not in words(leads_of(json.dumps(thread)))


def test_the_line_that_raised_is_found_in_a_traceback_that_ray_thinned(index):
    publish(index, BROKEN + "\n\ndef step(pool):\n    return pool.take(9)\n", SOFTENED)
    lines = [
        "Traceback (most recent call last):",
        f'  File "/venv/site-packages/{PATH}", line 9, in take [repeated 6x across cluster]',
        f'  File "/venv/site-packages/{PATH}", line 15, in step [repeated 6x across cluster]',
        "    return pool.take(9) [repeated 3x across cluster]",
        f"    {RAISES} [repeated 3x across cluster]",
        "ValueError: The pool has too few blocks: 9",
    ]
    text = dump("0.1.0") + "".join(f"(RayWorkerWrapper pid=7) {line}\n" for line in lines)
    told = diagtools.diagnose(text).to_dict()
    assert (told["crash_site"], told["root_error"]["raising_line"]) == (None, RAISES)
    assert "Ray merged lines of the traceback" in printed(text)
    assert [site.function for site in leads_of(text).sites] == ["Pool.take"]


@pytest.fixture
def history(index, tmp_path):
    """A clone at release 0.1.0, whose crashing line came with #3."""
    publish(index, BROKEN)
    owners = "* @everyone\n/vllm/core/ @org/core-team pool-owner@example.org\n"
    files = {"vllm/__init__.py": "", ".github/CODEOWNERS": owners, PATH: BROKEN.replace(RAISES, "return []")}
    clone = Repository(tmp_path / "clone", 1_700_000_000, files)
    clone.commit("Refuse a request that is too large (#3)", {PATH: BROKEN})
    clone.git("tag", "v0.1.0")
    return clone


def followed(history):
    return diagtools.find_leads(diagtools.diagnose(crash()), git=history.folder)


def test_git_names_the_pull_requests_that_wrote_and_changed_the_code(history):
    history.commit("Import more (#4)", {PATH: f"import os\n{BROKEN}"})
    guarded = "import os\n" + BROKEN.replace("        if wanted >", "        self.reclaim()\n        if wanted >")
    history.commit("Reclaim first (#5)", {PATH: guarded})
    history.git("tag", "v0.2.0")
    history.commit("Wait for blocks (#6)", {PATH: guarded.replace(RAISES, "return self.wait()")})
    leads = followed(history)
    (site,) = leads.sites
    assert [(one.of, one.number, one.release) for one in site.changes] == [("function", 5, "0.2.0"), ("line", 6, None)]
    assert (site.written_by.number, site.newest.has_line) == (3, False)
    assert "+ self.reclaim()" in words(leads) and "only a guess" in words(leads)
    assert diagtools.load(leads.to_dict()) == leads


def test_code_that_never_changes_is_the_same_on_main_and_code_that_goes_names_its_last_commit(history):
    assert "It is the same in the main branch" in words(followed(history))
    history.commit("Drop the pool (#8)", {PATH: "import math\n"})
    assert "It is taken out of its file by #8" in words(followed(history))


def test_the_owners_are_for_the_triager_and_in_no_file(history, cli, tmp_path):
    (report := tmp_path / "report.txt").write_text(crash())
    owners = [(owner.name, owner.source) for owner in followed(history).owners]
    assert owners == [("@org/core-team", "codeowners"), ("Test", "blame")]
    for suffix in (".md", ".html", ".ipynb"):
        printed = cli("triage", report, "--source", "--git", history.folder, "-o", report.with_suffix(suffix))[1]
        assert "@org/core-team" in printed and "core-team" not in report.with_suffix(suffix).read_text()


def test_without_a_clone_the_code_is_shown_and_nothing_is_said_of_its_history(index):
    publish(index, BROKEN, GUARDED)
    leads = leads_of(crash())
    assert not leads.sites[0].changes and f"> 9 {RAISES}" in words(leads) and "needs a clone of vLLM" in words(leads)


def test_upstreams_code_stays_text_in_every_format(history):
    history.commit("Odd (#5)", {PATH: BROKEN.replace("return taken", "return '''\n```\n<script>\x1b[2J'''")})
    leads = followed(history)
    assert "&lt;script&gt;" in to_html(result_page(leads)) and "\x1b" not in str(leads)
    assert "````diff\n" in to_markdown(result_page(leads))
