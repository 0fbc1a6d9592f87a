"""What a report comes to with no run, and what is left unsaid."""

import json

import pytest
import replays
from histories import BODY, TITLE, busy_project, item
from support import ILLEGAL_ACCESS, dump, example

import diagtools
from diagtools.output.export.static_page import render_document
from diagtools.output.views.triage.conclusion_text import headline
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.leads.leads import Fix, Leads
from diagtools.tasks.replay.search.commit_results import Change

URL = "https://github.com/vllm-project/vllm/issues/2000"


def raised(file, error, version="0.26.0"):
    frame = f'  File "/venv/site-packages/vllm/{file}", line 9, in check\n    raise error'
    return f"{dump(version)}vllm serve org/m\nTraceback (most recent call last):\n{frame}\n{error}\n"


@pytest.mark.parametrize(
    ("text", "verdict", "why"),
    [
        (raised("config/cache.py", "ValueError: Sparse pages are not supported on this GPU"), "refused", None),
        (
            raised("config/vllm.py", "AssertionError: block_size (544) must be <= the budget (512)"),
            "unknown",
            "not-run",
        ),
        (raised("layers/moe.py", "ValueError: Unsupported dtype: torch.int4"), "unknown", "not-run"),
        (raised("config/cache.py", "KeyError: 'not supported'"), "unknown", "not-run"),
        (raised("layers/moe.py", "KeyError: 'w13'") + "\n## Root cause\nThe name changed.", "explained", None),
        (raised("layers/moe.py", "KeyError: 'w13'") + "\nThe root cause is unknown.", "unknown", "not-run"),
        ("[Bug]: VRAM leak, and then it crashes\n\nIt grows for hours.", "unknown", "nothing-to-run"),
        (
            raised("layers/moe.py", "KeyError: 'w13'").replace("vllm serve org/m", "pytest a.py"),
            "unknown",
            "nothing-to-run",
        ),
        ("[Bug]: the gRPC client hangs\n\nAfter an abort it waits for ever.", "unknown", "nothing-to-run"),
        ("[Bug]: bench_serving's TPOT is incorrect\n\nIt divides by too much.", "unknown", "nothing-to-run"),
        ("[Bug]: it crashes\n\n![image](a.png)", "needs-reporter", "no-error"),
        ("[Bug]: it crashes\n\nIt says that it cannot load its vocabulary.", "unknown", "no-error"),
        (raised("layers/moe.py", "KeyError: 'w13'").replace("vllm serve org/m", ""), "needs-reporter", "no-launch"),
    ],
)
def test_the_verdict(text, verdict, why):
    conclusion = diagtools.diagnose(text).conclusion
    assert (conclusion.verdict, conclusion.why) == (verdict, why)


def test_who_gave_the_cause_is_asked_nothing():
    assert diagtools.diagnose(ILLEGAL_ACCESS).conclusion.values_of("send")
    assert not diagtools.diagnose(f"{ILLEGAL_ACCESS}\n\n**Proposed fix:** clamp the index.").conclusion.values_of(
        "send"
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_cause_is_seen_with_any_line_ends(end):
    assert diagtools.diagnose(end.join(["KeyError: 'a'", "## Root cause", "A typo."])).conclusion.verdict == "explained"


def test_a_warning_from_another_shell_does_not_explain_low_speed():
    warning = (
        "/v/site-packages/torch/cuda/__init__.py:182: UserWarning: CUDA initialization: Unexpected error from "
        "cudaGetDeviceCount(). Error 802: system not yet initialized"
    )
    assert diagtools.diagnose(warning).conclusion.failure == "fabric-manager-802"
    slow = diagtools.diagnose(f"[Bug]: low throughput at EP32\n\n{warning}")
    assert (slow.conclusion.failure, slow.conclusion.evidence, slow.symptom) == (None, (), None)


@pytest.mark.parametrize(
    ("title", "lacks_model", "verdict"),
    [("it fails", None, "reproduced"), ("it fails", "reporter", "unknown"), ("garbled output", None, "needs-gpu")],
)
def test_an_error_that_the_report_lacks_counts_only_with_its_model_and_its_kind_of_trouble(title, lacks_model, verdict):
    request = replays.Exchange("POST", "/v1/completions", "{}", 500, "{}", origin="report", has_failed=True)
    replay = replays.replay(replays.run("other-error", stage="request", requests=(request,)), lacks_model=lacks_model)
    conclusion = conclude(diagtools.diagnose(f"[Bug]: {title}\n\nvllm serve org/m"), None, replay)
    assert conclusion.verdict == verdict and ("request-fails" in conclusion.evidence) == (verdict == "reproduced")


@pytest.mark.parametrize(
    ("above", "file", "error", "verdict"),
    [
        ("", "srt/layers/x.py", "IndexError: index 1", "needs-reporter"),
        ("def test_video(self):\n    pass\n", "srt/layers/x.py", "IndexError: index 1", "unknown"),
        ("", "srt/layers/x.py", "ModuleNotFoundError: No module named 'saver'", "unknown"),
        ("sglang serve m\n", "srt/layers/x.py", "ValueError: A is not compatible with B", "refused"),
        ("sglang serve m\n", "srt/model_loader/utils.py", "ValueError: A is not compatible with B", "unknown"),
    ],
)
def test_a_test_or_an_install_needs_no_launch_and_a_missing_model_is_no_refusal(above, file, error, verdict):
    frame = f'  File "site-packages/sglang/{file}", line 9, in f\n    raise it\n'
    assert (
        diagtools.diagnose(f"{above}Traceback (most recent call last):\n{frame}{error}").conclusion.verdict == verdict
    )


def test_a_refused_flag_is_told_which_releases_take_it():
    text = f"{dump('0.11.0')}vllm serve org/m --moe-backend triton\nvllm: error: unrecognized arguments: --moe-backend triton"
    conclusion = diagtools.diagnose(text).conclusion
    (advice,) = conclusion.values_of("advice")
    assert conclusion.verdict == "refused" and "`--moe-backend`" in advice and "0.1" in advice


def test_githubs_own_token_in_a_pictures_address_is_no_leak():
    token = "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiJ9.eyJpc3MiOiJnaXRodWIuY29tIiwieCI6MX0.Zm9vYmFyMTIzNDU2Nzg5MGFiY2RlZg"
    for host, is_live in (("private-user-images.githubusercontent.com", False), ("example.org", True)):
        assert diagtools.diagnose(f"See https://{host}/1/2-a.png?jwt={token}").worth_posting == is_live


def concluded(tmp_path, cli, body, *others, comments=()):
    clone, own = busy_project(tmp_path / "clone.git"), item(2000, TITLE, body, 20, state="open", html_url=URL)
    clone.items += [own, *others]
    clone.index(cli)
    diagnosis = diagtools.diagnose(json.dumps({**own, "comments": [{"body": text} for text in comments]}))
    leads = diagtools.find_leads(diagnosis)
    return conclude(diagnosis, leads), leads, render_document(".md", diagnosis, [], leads)


def open_pull(number, title, body=""):
    return item(number, title, body, 21, state="open", pull_request={"merged_at": None})


def test_the_first_pull_request_that_claims_it_is_named_and_nobody_is_mentioned(offline, cli, tmp_path):
    pulls = open_pull(2003, "Refill, thanks to @someone", "Fixes #2000"), open_pull(2005, TITLE, f"Closes {URL}")
    conclusion, leads, reply = concluded(tmp_path, cli, BODY, *pulls)
    assert (conclusion.change.number, conclusion.basis, [pull.number for pull in leads.open]) == (
        2003,
        "index",
        [2003, 2005],
    )
    assert "may fix it" in reply and "`Refill, thanks to @someone`" in reply and "please send" not in reply


@pytest.mark.parametrize(("title", "verdict"), [("Add a new model", "unknown"), ("Fix the refill", "pull-request")])
def test_naming_the_issue_is_not_enough(offline, cli, tmp_path, title, verdict):
    conclusion, _, _ = concluded(tmp_path, cli, f"vllm serve m\n{BODY}", open_pull(2003, title, "I also met #2000."))
    assert conclusion.verdict == verdict


def test_a_pull_request_that_the_thread_offers_counts(offline, cli, tmp_path):
    conclusion, _, _ = concluded(tmp_path, cli, BODY, open_pull(2003, "Refill"), comments=["Could you try #2003?"])
    assert conclusion.change.number == 2003


def test_one_that_only_shares_words_or_a_crash_is_for_the_triager(offline, cli, tmp_path):
    pulls = open_pull(2003, "Fix the mamba pool with chunked prefill"), open_pull(2005, "Refill", "Fixes #1500")
    conclusion, leads, reply = concluded(tmp_path, cli, BODY, item(1500, "Another", BODY, 5), *pulls)
    assert {pull.number for pull in leads.open if pull.has_a_reason} == {2003, 2005}
    assert conclusion.change is None and "2003" not in reply and "2005" not in reply


def test_an_error_that_is_pasted_in_passing_makes_no_duplicate(offline, cli, tmp_path):
    body = "vllm==0.2.0\nThe form's script fails here:\n```\nModuleNotFoundError: No module named 'resource'\n```"
    conclusion, leads, _ = concluded(tmp_path, cli, body, item(1500, "Another bug", body, 5, state="open"))
    assert leads.earlier_twin and conclusion.verdict != "duplicate"
    assert [row.next_action for row in diagtools.triage_backlog("vllm").reports] == ["look", "look"]


PROSE = (
    "With padding, one token that is not a number spreads to every row of the attention kernel's output. "
    + " ".join(
        f"step_{word}"
        for word in ["install", "launch", "query", "compare", "observe", "repeat", "shrink", "trace", "print", "expect"]
    )
)


@pytest.mark.parametrize(("other", "original"), [(f"{PROSE} Thanks.", 1500), (BODY, None)])
def test_a_copy_is_a_duplicate_and_a_title_alone_is_not(offline, cli, tmp_path, other, original):
    conclusion, _, reply = concluded(tmp_path, cli, PROSE, item(1500, TITLE, other, 19, state="open"))
    assert (conclusion.change and conclusion.change.number, "The same report as" in reply) == (original, bool(original))
    assert (diagtools.triage_backlog("vllm").reports[1].next_action == "duplicate") == bool(original)


def test_beside_its_own_pull_request_a_rules_general_advice_is_left_out(offline, cli, tmp_path):
    text = example("nvcc-not-found")
    assert diagtools.diagnose(text).conclusion.values_of("advice")
    conclusion, _, reply = concluded(tmp_path, cli, text, open_pull(2003, "Avoid the build", "Fixes #2000"))
    assert conclusion.verdict == "pull-request" and not conclusion.values_of("advice")
    assert "toolkit" not in reply.partition("<details>")[0]


@pytest.mark.parametrize("strength", ["strong", "weak"])
@pytest.mark.parametrize(
    ("release", "opened", "said", "next_action"),
    [
        ("0.27.0", None, "Fixed by #6, in vLLM `0.27.0`.", "close"),
        (None, None, "Fixed by #6, on main.", "close"),
        (None, "2026-01-01", "Pull request #6 fixes it.", "review"),
    ],
)
def test_a_proven_pull_request_that_is_merged_needs_no_review(strength, release, opened, said, next_action):
    diagnosis = diagtools.diagnose(raised("layers/moe.py", "KeyError: 'w13'"))
    runs = (replays.run("same-error"), replays.run("started", purpose="after"))
    proof = replays.replay(*runs, verdict="reproduced", changes=(Change("fixes", 0, 1, name="#6", number=6),))
    pull = Fix("vllm", 6, "https://github.com/vllm-project/vllm/pull/6", "Mend", release, strength, (), opened=opened)
    leads = Leads(open=(pull,)) if opened else Leads(fixes=(pull,))
    conclusion = conclude(diagnosis, leads, proof)
    assert (headline(conclusion), conclusion.next_action) == (said, next_action)
    assert "was not run" not in render_document(".md", diagnosis, (), leads, proof)
