import json
import multiprocessing
import os
import re

import pytest
from support import ALL2ALL_ERROR, ILLEGAL_ACCESS, STORED, cell_outputs, dump, leaks_in, leaky_report, triage

import diagtools
from diagtools.output.views.render.html import to_html
from diagtools.output.views.result_views import page as result_page
from diagtools.tasks.backlog import rows
from diagtools.tasks.backlog.grouping import group_of

SERVE = "VLLM_ALL2ALL_BACKEND=flashinfer_all2allv vllm serve m -dp 2\n"


def crash(error, function="load", line=7, code="step()", file="vllm/v1/worker/a.py", root="/opt", prefix=""):
    """Return a traceback with one frame that ends in this error."""
    lines = [
        "Traceback (most recent call last):",
        f'  File "{root}/site-packages/{file}", line {line}, in {function}',
        f"    {code}",
        error,
    ]
    return "".join(f"{prefix}{text}\n" for text in lines)


def together(first, second):
    """Return whether two reports are put in the same group."""
    return group_of(diagtools.diagnose(first), "a")[0] == group_of(diagtools.diagnose(second), "b")[0]


LONG = "ValueError: The adapter in {} has {} layers at {}, but the model wants shape {}"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            crash(LONG.format("/home/ann/m", 12, "0x7f01", "[1, 2]"), prefix="(Worker_TP3 pid=9) "),
            crash(LONG.format("org/model-8B", 480, "0xbeef", "[16, 4096, 3]"), line=99, root="/usr/lib/python3.10"),
        ),
        (crash("KeyError: 'layers.3.rope'"), crash("KeyError: 'layers.17.rope'", file="vllm/worker/a.py")),
        (crash("AssertionError", code="assert ready"), crash("AssertionError", code="assert ready", line=80)),
        (dump("0.11.0") + ALL2ALL_ERROR, crash(ALL2ALL_ERROR)),
    ],
)
def test_duplicates_are_grouped(first, second):
    assert together(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (crash("AssertionError"), crash("AssertionError", function="other")),
        (crash("AssertionError", code="assert ready"), crash("AssertionError", code="assert rows > 0")),
        (crash("KeyError: 'rope'"), crash("KeyError: 'bias'")),
        (crash("TypeError: got float16"), crash("TypeError: got float32")),
        *[(text, text) for text in ("IndexError: list index out of range", "It hangs.", "Killed")],
        *[
            (crash(error), crash(error))
            for error in (
                ILLEGAL_ACCESS,
                "RuntimeError: CUDA error: misaligned address",
                "RuntimeError: NCCL error: invalid usage",
            )
        ],
    ],
)
def test_a_generic_message_or_a_symptom_joins_nothing(first, second):
    assert not together(first, second)


def overflow(caller, buffer="batch_prefill_tmp_v", size=900):
    """Return a crash inside FlashInfer, which this file of an engine has called."""
    error = f"RuntimeError: Buffer overflow when allocating memory for {buffer} with size {size} in AlignedAllocator"
    inner = f'  File "/opt/site-packages/flashinfer/prefill.py", line 9, in plan\n    self.module.plan()\n{error}'
    return crash(inner, "build", file=caller)


def test_reports_of_one_known_failure_are_duplicates_only_with_the_same_crash_and_fix(tmp_path):
    reports = {
        "a": overflow("vllm/v1/attention/backends/flashinfer.py"),
        "a again": overflow("vllm/v1/attention/backends/flashinfer.py", size=7000),
        "another buffer": overflow("vllm/v1/attention/backends/flashinfer.py", "batch_prefill_kv_tile_indices"),
        "another caller": overflow("vllm/v1/attention/backends/mla/flashinfer_mla.py"),
        "another engine": overflow("sglang/srt/layers/attention/flashinfer.py"),
    }
    for name, text in reports.items():
        (tmp_path / name).write_text(f"[Bug] The workspace overflows in a long prefill\n\n{text}")
    backlog = diagtools.triage_backlog(tmp_path, redact=False)
    assert list(backlog.groups.values()) == [["a", "a again"], *([name] for name in list(reports)[2:])]
    assert {row["failure"] for row in backlog.to_dict()["reports"]} == {"attention-workspace-overflow"}
    assert "2 of them in 1 group of duplicates" in page_of(backlog) and not backlog.likely_duplicates


def test_an_unknown_error_of_a_library_is_no_duplicate_under_another_caller():
    def refused(caller):
        return overflow(caller).replace("Buffer overflow when allocating", "Nobody has planned").replace("Aligned", "")

    assert together(refused("vllm/a.py"), refused("vllm/a.py"))
    assert not together(refused("vllm/a.py"), refused("sglang/a.py"))


@pytest.fixture
def folder(tmp_path):
    """Give a folder of reports, with two groups of duplicates and some files that cannot be read."""
    reports = {
        **{f"old/{n}.txt": dump("0.11.0") + SERVE + ALL2ALL_ERROR for n in range(2)},
        "new.txt": dump("0.12.0") + SERVE + ALL2ALL_ERROR,
        **{
            f"rope-{n}.md": dump(f"0.2{n}.0", gpu="NVIDIA L4", link="SYS") + crash("KeyError: '<b>rope</b>'")
            for n in range(4)
        },
        "leaky.log": leaky_report(),
        "empty.txt": "",
        ".git/config": "x",
    }
    for name, text in reports.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text)
    (tmp_path / "in/shot.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    os.mkfifo(tmp_path / "in/pipe")
    return tmp_path / "in"


def test_each_report_gets_a_line_and_a_bad_file_costs_only_its_own(cli, folder):
    status, out, err = cli("backlog", folder, "--json")
    lines = {line["source"]: line for line in map(json.loads, out.splitlines())}
    assert (status, len(lines), leaks_in(out), str(folder) in out) == (0, 11, [], False)
    progress, hint = err.splitlines()
    assert progress == "Triaging 11 reports" and "--no-redact shows the names" in hint
    assert [name for name, line in lines.items() if line["status"] == "unreadable"] == ["empty.txt", "pipe", "shot.png"]
    assert lines["old/0.txt"]["group"] == lines["new.txt"]["failure"] == "all2all-prepare-workspace"
    assert lines["new.txt"]["group"] != lines["old/0.txt"]["group"]  # its release has that fix
    assert lines["rope-1.md"]["system"] == triage((folder / "rope-1.md").read_text())["system"]
    assert out == cli("backlog", folder, "--json", "-j", "1")[1]


def test_the_groups_by_size_what_they_share_and_what_an_upgrade_closes(folder):
    backlog = diagtools.triage_backlog(folder)
    assert [len(sources) for sources in backlog.groups.values()] == [4, 2, 1]
    document = backlog.to_dict()
    shared = {fact["name"]: (fact["value"], fact["share_elsewhere"]) for fact in document["groups"][0]["in_common"]}
    assert (shared["GPU"], shared["Python"], "vLLM" in shared) == (("NVIDIA L4", 0), ("3.12", 1), False)
    assert {row["source"]: row["closed_by"] for row in document["reports"] if row["closed_by"]} == {
        f"old/{n}.txt": {"vllm": "0.11.1"} for n in range(2)
    }
    assert diagtools.load(json.loads(json.dumps(document))).to_dict() == document


def test_the_notebook(cli, folder):
    assert cli("backlog", folder, "-o", folder / "out.ipynb")[0] == 0
    page = "".join(cell_outputs(folder / "out.ipynb", "text/html"))
    assert all(text in page for text in ("NVIDIA L4", "vLLM 0.11.1", "&lt;b&gt;rope")) and "<b>rope" not in page
    assert (len(cell_outputs(folder / "out.ipynb", "image/png")), leaks_in((folder / "out.ipynb").read_text())) == (
        1,
        [],
    )


def test_the_json_of_gh_issue_list(cli, tmp_path):
    def post(login, body):
        return {"author": {"login": login}, "body": body}

    issues = [
        {
            "number": 5,
            "title": "It fails",
            **post("a", "See below."),
            "comments": [post("b", "KeyError: 'k'"), post("a", ALL2ALL_ERROR)],
        },
        {"number": 6, "title": "", "body": None},
        "not an issue",
    ]
    (tmp_path / "issues.json").write_text(json.dumps(issues))
    lines = map(json.loads, cli("backlog", tmp_path / "issues.json", "--json")[1].splitlines())
    assert [(line["source"], line["status"]) for line in lines] == [
        ("#5", "known"),
        ("#6", "unreadable"),
        ("entry 3", "unreadable"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"), [('[{"number": 1}]', "have no `body`"), ("a log", "neither a folder"), ("[]", "no reports")]
)
def test_what_is_no_backlog(cli, tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    status, _, err = cli("backlog", tmp_path / "file")
    assert (status, cause in err) == (2, True)


@pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="the workers must inherit the fault")
@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: os._exit(1)], ids=["raises", "dies"])
def test_a_fault_of_ours_costs_one_row(folder, monkeypatch, fault):
    real = rows.diagnose_sources
    monkeypatch.setattr(
        rows,
        "diagnose_sources",
        lambda sources, redactor: fault() if sources[0].name == "rope-2.md" else real(sources, redactor),
    )
    statuses = {row["source"]: row["status"] for row in diagtools.triage_backlog(folder).to_dict()["reports"]}
    assert (len(statuses), statuses["rope-2.md"], statuses["rope-3.md"]) == (11, "unreadable", "unknown-error")


def test_a_format_1_backlog_opens_whole():
    stored = json.loads((STORED / "backlog-1.json").read_text())
    opened = diagtools.load(stored).to_dict()["reports"]
    assert all(new.items() >= old.items() for new, old in zip(opened, stored["reports"], strict=True))


def page_of(backlog):
    return re.sub(r"<[^>]*>", "", to_html(result_page(backlog)))


def test_a_group_leads_to_each_reports_error_versions_and_fix(folder):
    shown = page_of(diagtools.triage_backlog(folder))
    assert re.search(r"old/0\.txt\s*AttributeError: .{30,99}vLLM 0\.11\.0.{0,70}(?i:fixed) in vLLM 0\.11\.1", shown)
    assert re.search(r"rope-3\.md\s*KeyError: .{1,60}vLLM 0\.23\.0.{0,30}A duplicate of", shown)


def test_no_duplicates_are_said_plainly_and_not_drawn(tmp_path):
    issues = [
        {"number": number, "title": "A crash", "url": f"https://github.com/a/b/issues/{number}", "body": body}
        for number, body in ((2, dump("0.11.0") + ALL2ALL_ERROR), (4, crash("KeyError: 'rope'")))
    ]
    (tmp_path / "issues.json").write_text(json.dumps(issues))
    backlog = diagtools.triage_backlog(tmp_path / "issues.json")
    html = to_html(result_page(backlog))
    assert "2 reports, and no duplicates." in page_of(backlog) and "<img" not in html
    assert all(f'href="{issue["url"]}"' in html for issue in issues)
