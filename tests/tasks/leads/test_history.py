"""Following a crashing function through made-up releases, and through real ones."""

import json
import os
from pathlib import Path

import pytest
from support import ILLEGAL_ACCESS, SHARED, STORED, dump, example, needs_shared, printed

import diagtools
from diagtools.output.export.static_page import render_document
from diagtools.output.views.html import to_html
from diagtools.output.views.markdown import to_markdown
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


def changed_lines(change):
    """Return the added and removed lines of a change, without their indentation."""
    return [line[0] + line[1:].strip() for line in change.diff.splitlines() if line[0] in "+-"]


def words(leads):
    """Return the printed leads as one line."""
    return " ".join(str(leads).split())


def test_format_comments_docstrings_and_hints_are_no_change_and_stay_out_of_the_diff(index):
    publish(index, BROKEN, RESTYLED, RESTYLED, GUARDED, GUARDED, SOFTENED, SOFTENED)
    leads = leads_of(crash())
    [site] = leads.sites
    assert (site.release, site.function, site.line_fit, site.fitting) == ("0.1.0", "Pool.take", "exact", ())
    assert changes(leads) == [("function", "0.3.0", "0.4.0"), ("line", "0.5.0", "0.6.0")]
    assert changed_lines(site.changes[0]) == ["+self.reclaim()"]
    assert (site.newest.release, site.newest.has_line, site.newest.has_message) == ("0.7.0", False, False)
    assert f"> 9 {RAISES}" in words(leads) and "only a guess" in words(leads)


def test_a_change_made_together_with_a_new_style_is_shown_alone(index):
    publish(index, BROKEN, GUARDED)
    [site] = leads_of(crash()).sites
    assert changed_lines(site.changes[0]) == ["+self.reclaim()"]
    assert (site.changes[0].touches_line, site.newest.has_line, site.newest.has_message) == (False, True, True)


def test_a_statement_that_only_moves_into_a_branch_is_a_change(index):
    publish(index, BROKEN, BROKEN.replace("        taken = s", "            taken = s"))
    assert changes(leads_of(crash())) == [("function", "0.1.0", "0.2.0")]


@pytest.mark.parametrize("fixed_in", [2, 3, 4, 17, 39, 40])
def test_the_first_change_is_found_among_many_releases_without_reading_them_all(index, fixed_in):
    publish(index, *[BROKEN] * (fixed_in - 1), *[GUARDED] * (41 - fixed_in))
    assert changes(leads_of(crash())) == [("function", f"0.{fixed_in - 1}.0", f"0.{fixed_in}.0")]
    assert len(set(index.requests)) < 14


def test_a_function_that_never_changes_is_said_to_be_the_same(index):
    publish(index, BROKEN, RESTYLED, RESTYLED)
    assert "It is the same in vLLM 0.3.0" in words(leads_of(crash()))


@pytest.mark.parametrize(
    ("path", "rename", "left"),
    [
        ("vllm/v1/core/pool.py", ("", ""), None),
        ("vllm/memory/blocks.py", ("", ""), None),
        ("vllm/base.py", ("class Pool", "class Base"), "from vllm.base import Base\nclass Pool(Base): ...\n"),
        (PATH, ("class Pool", "class BlockPool"), None),
    ],
)
def test_a_move_is_followed_and_is_no_change(index, path, rename, left):
    others = {f"vllm/models/new_{number}.py": f"def take(): return {number}\n" for number in range(20)}
    if left:
        others[PATH] = left
    publish(index, BROKEN, *({**others, path: source.replace(*rename)} for source in (BROKEN, RESTYLED, GUARDED)))
    [site] = leads_of(crash()).sites
    assert [(change.release, change.file) for change in site.changes] == [("0.4.0", path)]
    assert site.newest.file == path


def test_a_move_after_the_change_is_followed_to_a_newest_release_with_many_new_files(index):
    moved = {"vllm/memory/blocks.py": SOFTENED}
    crowd = {f"vllm/core/pool_{number}.py": f"SIZE = {number}\n" for number in range(60)}
    publish(index, BROKEN, SOFTENED, moved, moved | crowd)
    assert leads_of(crash()).sites[0].newest.file == "vllm/memory/blocks.py"


def test_a_namesake_does_not_pass_for_a_function_that_was_removed(index):
    publish(index, BROKEN, {"vllm/queue.py": "class Queue:\n    def take(self):\n        return self.items.pop()\n"})
    leads = leads_of(crash())
    assert (leads.sites[0].changes[0].file, leads.sites[0].newest.has_line) == (None, None)
    assert "last seen in 0.1.0" in words(leads)


def test_code_that_runs_at_import_is_followed_by_its_statement(index):
    source = "import os\nregister(name='a', size=1)\nregister(name='b', size=2)\n"
    publish(index, source, "import sys\n" + source, source.replace("size=2", "size=int(2)"))
    leads = leads_of(crash(line=3, function="<module>", echoed="register(name='b', size=2)"))
    assert changes(leads) == [("function", "0.2.0", "0.3.0")]
    assert changed_lines(leads.sites[0].changes[0])[1] == "+register(name='b', size=int(2))"


@pytest.mark.parametrize("version", [None, "0.1.dev77+g1234abc", "0.19.1rc1.dev5", "0.30.0"])
def test_the_releases_that_fit_are_found_when_the_version_is_missing_vague_or_wrong(index, version):
    shifts = [*range(20), 20, 20, 20, *range(21, 38)]
    publish(index, *("\n" * shift + (BROKEN if shift < 25 else SOFTENED) for shift in shifts))
    [site] = leads_of(crash(version, line=29)).sites
    assert (site.fitting[0], site.fitting[-1], site.release, site.line_fit) == ("0.21.0", "0.23.0", "0.21.0", "exact")
    assert site.changes[0].release == "0.28.0"


def test_a_change_that_the_build_may_have_is_shown_with_the_next(index):
    later = BROKEN.replace("return taken", "return list(taken)")
    publish(index, BROKEN, later, later, GUARDED)
    leads = leads_of(crash(None))
    assert [(one.release, one.may_be_in_build) for one in leads.sites[0].changes] == [("0.2.0", True), ("0.4.0", False)]
    assert "may have this change already" in words(leads)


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
    found = [(site.project, site.release, len(site.changes)) for site in leads_of(text).sites]
    assert found == [("flashinfer-python", "0.6.0", 0), ("vllm", "0.1.0", 1)]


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
    leads = leads_of(crash())
    assert index.sent <= 4000 and "limit" in leads.problems[0] and leads.sites[0].source


def test_releases_that_cannot_be_read_are_passed_over(index):
    publish(index, BROKEN, BROKEN, GUARDED, "def (:", GUARDED)
    index.withdrawn.add("vllm-0.3.0-py3-none-any.whl")
    leads = leads_of(crash())
    assert changes(leads) == [("function", "0.2.0", "0.5.0")] and len(leads.problems) == 2


def test_a_reports_paths_and_versions_reach_no_url_and_no_file_name(index, offline):
    publish(index, BROKEN, GUARDED)
    leads = leads_of(crash("0.1.0/../../odd", path="vllm/../../odd.py"))
    assert leads.sites[0].function is None
    assert not [name for name in (*index.requests, *map(str, offline.parent.rglob("*"))) if "odd" in name]


def test_released_code_stays_text_in_every_format(index):
    publish(index, BROKEN, GUARDED.replace("reclaim()", "reclaim('''\n```\n<script>\x1b[2J''')"))
    leads = leads_of(crash())
    assert "&lt;script&gt;" in to_html(result_page(leads)) and "\x1b" not in str(leads)
    assert "````diff\n" in to_markdown(result_page(leads))


def test_a_report_with_no_frame_and_no_version_fetches_nothing(index):
    assert "No code to follow" in words(leads_of("ValueError: no")) and not index.requests


def test_a_format_1_result_opens_whole():
    stored = json.loads((STORED / "leads-1.json").read_text())
    opened = diagtools.load(stored)
    assert opened.to_dict()["skew"][0].items() >= stored["skew"][0].items()
    assert opened.to_dict()["sites"][0]["changes"][0].items() >= stored["sites"][0]["changes"][0].items()
    assert "+ self.reclaim()" in words(opened) and "requires torch==2.9.0" in words(opened)
    with pytest.raises(diagtools.InputError, match="damaged"):
        diagtools.load({**stored, "sites": [{"project": "other"}]})


@needs_shared
def test_the_all2all_report_leads_to_the_real_fix_with_no_rule(monkeypatch):
    diagnosis = diagtools.diagnose((SHARED / "reports" / "issue-all2all-prepare-workspace.txt").read_text())
    monkeypatch.setattr("diagtools.tasks.judged_report.find_failures", lambda report: ())
    assert diagnosis.status == "unknown-error"
    leads = diagtools.find_leads(diagnosis)
    if leads.problems and not os.environ.get("CI"):
        pytest.skip(leads.problems[0])
    [site] = leads.sites
    assert changes(leads) == [("function", "0.11.0", "0.11.1")] and not site.changes[0].may_be_in_build
    assert "+all2all_manager.prepare_workspace_tensor," in changed_lines(site.changes[0])
    assert site.changes[0].touches_line and not site.newest.has_line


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


HINTED = "import array\n\n\ndef send(fd) -> array.array[int]:\n    return fd\n"
WITH_STATE = BROKEN + "\n    def __init__(self):\n        self.free = []\n        self.spare = []\n"


@pytest.mark.parametrize(
    ("before", "after", "frame", "diff"),
    [
        (HINTED, f"from __future__ import annotations\n{HINTED}", (4, "<module>"), "+from __future__ import annotations"),
        (HINTED, HINTED.replace("[int]", ""), (4, "<module>"), "-def send(fd) -> array.array[int]\n+def send(fd) -> array.array"),
        (BROKEN, BROKEN.replace("import math", "import numpy as math"), (7, "take"), "-import math\n+import numpy as math"),
        (WITH_STATE, WITH_STATE.replace("free = []", "free = {}"), (8, "take"), "-self.free = []\n+self.free = {}"),
        (WITH_STATE, WITH_STATE.replace("spare = []", "spare = {}"), (8, "take"), None),
        (BROKEN, f"from __future__ import annotations\nimport os\n{BROKEN}", (7, "take"), None),
    ],
)  # fmt: skip
def test_a_change_to_what_the_crashing_line_takes_from_its_file(index, before, after, frame, diff):
    publish(index, before, before, after, after)
    line, function = frame
    (site,) = leads_of(crash(line=line, function=function, echoed=before.split("\n")[line - 1].strip())).sites
    assert [(one.of, one.release, one.diff) for one in site.changes] == ([("inputs", "0.3.0", diff)] if diff else [])


def two_frames(version, inner_line):
    """Return a report of the crash in `Pool.take`, with the frame of its caller."""
    outer = '  File "/venv/site-packages/vllm/core/step.py", line 2, in step\n    return pool.take(wanted_now)\n'
    return crash(version, line=inner_line).replace("  File", f"{outer}  File")


STEP = {"vllm/core/step.py": "def step():\n    return pool.take(wanted_now)\n"}


def test_a_build_between_two_releases_starts_from_the_earlier_one(index):
    publish(index, *({PATH: text, **STEP} for text in (BROKEN, BROKEN, GUARDED, GUARDED)))
    report = two_frames(None, 40).replace(RAISES, "if wanted > len(self.free):")  # line 40 is nearer in the later one
    (site,) = leads_of(report).sites
    assert (site.release, site.changes[0].release, site.changes[0].may_be_in_build) == ("0.2.0", "0.3.0", True)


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
