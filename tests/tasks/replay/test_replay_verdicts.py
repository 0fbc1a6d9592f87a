"""From what a child told to an outcome, a verdict and a fix. The child's entries are made up here."""

import dataclasses
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from replays import H100, MESSAGE, replay, run

import diagtools
from diagtools.engines.vllm import VLLM
from diagtools.facts.launch import flag_of
from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.replayer import Replayer
from diagtools.tasks.replay.requests.exchange import Difference
from diagtools.tasks.replay.run.observed import Observed
from diagtools.tasks.replay.run.outcome import Circumstances, judged
from diagtools.tasks.replay.search.fix_search import options_to_drop, search_releases
from diagtools.tasks.replay.search.searches import Searches
from diagtools.tasks.replay.verdict import may_matter, verdict_on
from diagtools.upstream.revisions.revision import Revision

FRAME = ("vllm/quantization/fp8.py", 563, "create_weights", "raise ValueError(")


def report(error=f"ValueError: {MESSAGE}", frame=FRAME):
    file, line, function, code = frame
    traceback = f'Traceback (most recent call last):\n  File "/env/site-packages/{file}", line {line}, in {function}'
    return diagtools.diagnose(f"vllm serve org/m -tp 8\n{traceback}\n    {code}\n{error}\n").report


def answer(status=200, number=1, origin="probe", **more):
    sent = {"number": number, "method": "POST", "path": "/generate", "sent": "{}", "origin": origin}
    return {"exchange": {**sent, "status": status, **more}, "is_finished": True}


def error(**changes):
    told = {"type": "ValueError", "message": MESSAGE, "other_message": None, "frames": [FRAME], "causes": []}
    told |= {"ours": None, "doubt": None, "names": [], "is_of_an_import": False, "fate": "failed", "warning": None}
    return {"rank": 0, "error": {**told, "tested_names": changes.get("names", []), "request": 0, **changes}}


def start(rank=0, weights=1, stages=("model", "kv-cache", "request")):
    return [*({"rank": rank, "stage": stage} for stage in stages), {"rank": rank, "weight_bytes": weights << 30}]


def told(*entries, reported=None, originals=(0,), **circumstances):
    observed = Observed()
    for entry in ({"originals": originals}, *entries):
        observed.add({"rank": None, **entry})
    known = Circumstances(reported and reported.root_error, True, H100)
    return judged(Run({}, "not-run"), observed, dataclasses.replace(known, **circumstances))


def ending(reported=None, circumstances=(), **changes):
    return told(*start(stages=["model"]), error(**changes), reported=reported, **dict(circumstances)).outcome


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, "same-error"),
        ({"message": MESSAGE.replace("192", "96")}, "same-error"),
        ({"message": "The input_size is not divisible by the block."}, "other-error"),
        ({"type": "AssertionError"}, "other-error"),
        ({"frames": [("vllm/quantization/fp8.py", 9, "validate", "raise ValueError(")]}, "other-error"),
        ({"ours": "a stand-in"}, "simulation-stopped"),
    ],
)
def test_the_reports_error_has_its_type_words_and_site_and_is_not_ours(changes, outcome):
    assert ending(report(), **changes) == outcome


@pytest.mark.parametrize(("line", "code", "outcome"), [(7, "assert a", "same-error"), (9, "assert b", "other-error")])
def test_a_bare_assert_is_the_reports_only_on_its_line(line, code, outcome):
    reported = report("AssertionError", ("vllm/a.py", 7, "build", "assert a"))
    assert ending(reported, type="AssertionError", message="", frames=[("vllm/a.py", line, "build", code)]) == outcome


def test_a_line_that_depends_on_what_we_lack_does_not_give_the_reports_error():
    assert ending(report(), names=["architectures"]) == "same-error"
    assert ending(report(), {"lacks_own_code": True}, names=["architectures"]) == "simulation-stopped"
    assert ending(report(), {"lacks_own_code": True}, names=["architectures"], tested_names=[]) == "same-error"


def test_a_wrong_shape_is_the_reports_in_the_tracers_words_too():
    traced = "a and b must have same reduction dim, but got [{}, 3840] X [5632, 1024]."
    reported = diagtools.diagnose(f"vllm serve org/m\nRuntimeError: {traced.format('s47')}\n").report
    ours = {"type": "RuntimeError", "message": "mat1 and mat2 shapes cannot be multiplied (8x3840 and 5632x1024)"}
    assert (ending(reported, **ours), ending(reported, **ours, other_message=traced.format(8))) == (
        "other-error",
        "same-error",
    )


def test_a_refused_flag_is_the_reports_whatever_the_program_was_called():
    reported = diagtools.diagnose("vllm serve m --x\napi_server.py: error: unrecognized arguments: --x\n").report
    refusal = {"type": "SystemExit", "message": "unrecognized arguments: --x", "frames": []}
    assert ending(reported, **refusal) == "same-error"
    assert verdict_on(reported, [run("started")], (), None, is_fixed=False) == ("not-reproduced", None)


@pytest.mark.parametrize(
    "changes",
    [
        {"doubt": "a stand-in answered"},
        {"is_of_an_import": True},
        {"names": ["lora_modules"], "circumstances": {"left_out": ("--lora-modules",)}},
        {"names": ["free_memory"], "circumstances": {"machine": dataclasses.replace(H100, memory_known=False)}},
    ],
)
def test_an_error_that_we_may_have_caused_is_never_the_engines(changes):
    assert (ending(), ending(**changes)) == ("other-error", "simulation-stopped")


@pytest.mark.parametrize("words", ["Install the driver on this host", "no tokenizer or vocab", "meta --port memory"])
def test_the_words_of_an_error_do_not_say_whose_it_is(words):
    lacking = {"left_out": ("--port",), "machine": dataclasses.replace(H100, memory_known=False, gpu_known=False)}
    assert ending(None, lacking, message=words) == "other-error"


@pytest.mark.parametrize(
    ("entries", "outcome", "why"),
    [
        ([], "started", ""),
        ([error(fate="handled", warning="It uses another backend")], "started", ""),
        ([error(fate="handled", ours="no module", is_of_an_import=True, warning="No backend")], "started", ""),
        ([error(fate="handled", ours="a stand-in", warning="No backend")], "simulation-stopped", "passed over"),
        ([error(fate="passed-over", ours="a stand-in")], "simulation-stopped", "passed over"),
        ([error(fate="passed-over", ours="a stand-in"), error(message="x")], "simulation-stopped", "came after"),
        ([error()], "other-error", ""),
        ([{"missing_hook": "Worker.load"}], "simulation-stopped", "no `Worker.load`"),
        ([answer(500)], "simulation-stopped", "status 500"),
        ([answer(400), error()], "simulation-stopped", "refused the probe"),
        ([answer(None)], "simulation-stopped", "engine exited"),
        ([{**answer(None), "hung": 20, "stacks": {"a": "b"}}], "hung", "no answer"),
        ([{"peak_bytes": 90 << 30}], "simulation-stopped", "run out of memory"),
    ],
)
def test_started_needs_an_answer_every_hook_and_no_error_passed_over(entries, outcome, why):
    result = told(*start(), answer(), *entries)
    assert result.outcome == outcome and why in (result.why or "")


def test_only_the_engines_own_fallback_is_shown_as_one():
    warnings = [error(fate="handled", warning="Theirs"), error(fate="handled", warning="Ours", ours="a stand-in")]
    assert told(*start(), answer(), *warnings).fallbacks == ("Theirs",)


def test_a_hook_that_was_never_called_is_missed_too():
    result = told(*start(stages=("model", "request")), answer())
    assert result.outcome == "simulation-stopped" and "kv-cache stage" in result.why


def test_a_pipeline_has_started_only_when_each_of_its_stages_has():
    first = [*start(0, weights=3), answer()]
    assert told(*first, originals=(0, 0, 2, 2)).outcome == "simulation-stopped"
    both = told(*first, *start(2), originals=(0, 0, 2, 2))
    assert (both.outcome, both.weights_gib, list(both.skipped)) == ("started", (3, 3, 1, 1), ["weights"])


CALL = ("vllm/attention/flashinfer.py", 943, "forward", "out = paged_attention(")
KERNEL = {"function": "paged_attention", "arguments": {"page": 544}}


@pytest.mark.parametrize(
    ("reported", "ours", "is_reached"),
    [
        (report("RuntimeError: no kernel", CALL), CALL, True),
        (report("RuntimeError: no kernel", CALL), ("vllm/moved/flashinfer.py", 7, *CALL[2:]), True),
        (report("RuntimeError: no kernel", CALL), (*CALL[:3], "decode_attention("), False),
        (report("RuntimeError: no kernel", CALL), (*CALL[:2], "build", CALL[3]), False),
        (report("TypeError: one argument too many", CALL), CALL, False),
        (report("RuntimeError: no", (*CALL[:3], "raise RuntimeError(")), (*CALL[:3], "raise RuntimeError("), False),
    ],
)
def test_the_site_is_reached_only_by_the_same_call_of_compiled_code(reported, ours, is_reached):
    kernel = {"kernel": {**KERNEL, "stack": [ours, ("flashinfer/prefill.py", 1, "paged_attention", "run(")]}}
    result = told(*start(), kernel, answer(), reported=reported)
    assert result.outcome == ("reached-site" if is_reached else "started")
    assert (result.site_call and result.site_call.arguments) == ({"page": 544} if is_reached else None)


@pytest.mark.parametrize(
    ("reported", "launch", "why"),
    [
        (report(), run("started"), None),
        (report(), run("simulation-stopped"), None),  # in a later stage
        (report(), run("started", ignored=("--port",)), None),
        (report(), run("other-error"), "The reporter came as far as the model stage"),
        (report(), run("simulation-stopped", stage="model"), "which the run did not go through"),
        (report(), run("started", ignored=("--worker-cls",)), "without `--worker-cls`"),
        (report(), run("not-run"), "Nothing was run"),
        (report(frame=("vllm/a.py", 1, "load_weights", "x")), run("started", skipped={"weights": ""}), "weights stage"),
        (report(frame=("vllm/a.py", 1, "forward", "x")), run("started"), "what a kernel returned"),
        (report(frame=("vllm/a.py", 1, "helper", "x")), run("started"), "in which stage"),
        (report("RuntimeError: CUDA error: an illegal memory access"), run("started"), "from a kernel"),
        (report("ValueError: this kernel needs CUDA memory"), run("started"), None),
        (report("ImportError: cannot import name 'x'"), run("started"), "depends on the install"),
    ],
)
def test_not_reproduced_needs_a_run_that_passed_the_place_of_the_crash(reported, launch, why):
    verdict, said = verdict_on(reported, [launch], (), None, is_fixed=False)
    assert (verdict, said) == ("not-reproduced", None) if why is None else verdict == "incomplete" and why in said


def searched(signs):
    tried = {}

    def signs_of(releases):
        tried.update({int(release): signs[int(release)] for release in releases})
        return [signs[int(release)] for release in releases]

    search_releases([str(position) for position in range(len(signs))], signs_of)
    return tried


@given(st.integers(0, 20), st.integers(1, 20))
def test_bisection_finds_the_first_release_that_starts(failing, starting):
    tried = searched(["fails"] * failing + ["works"] * starting)
    assert min(place for place in tried if tried[place] == "works") == failing and len(tried) <= 10


def test_a_release_with_no_answer_is_stepped_over_and_a_newest_that_fails_ends_the_search():
    assert searched(["fails", "works", "unclear", "works", "works", "unclear"])[1] == "works"
    assert list(searched(["fails"] * 9)) == [0, 8]


def test_a_pull_request_of_flashinfers_that_changes_an_answer_gives_no_revision_to_bisect_from():
    runs = [run("started"), run("started", purpose="after")]
    proof = replay(*runs, differences=(Difference("status", 0, (0, 1), ("400", "200")),))
    replayer = Replayer(VLLM, SimpleNamespace(), H100, {}, None, None, None, {})
    searches = Searches(replayer, None, Options(find_cause=True), runs, [])
    assert searches.add_to(proof, [], None).searches == ()
    assert searches.notes[0].startswith("No cause was looked for")


def fix_of(monkeypatch, launch, reported, start, **flags):
    """Search with 0.27.0 as the only later release. `start` gives the run of an attempt."""
    monkeypatch.setattr("diagtools.tasks.replay.search.fix_search.replayed_releases", lambda *_: [Version("0.27.0")])
    replayer = Replayer(
        VLLM, SimpleNamespace(typed=flags.get("passed", ())), H100, {}, None, reported, None, {}, **flags
    )
    replayer.run_all = lambda attempts: list(map(start, attempts))
    searches = Searches(replayer, None, Options(find_fix=True, releases_only=True), [launch], [])
    found = searches.add_to(replay(launch), [(Revision.of_release(VLLM, "0.26.0"), launch)], None)
    return searches.runs, found.fixed_in.get("vllm")


@pytest.mark.parametrize(("without_the_flag", "fix"), [("started", None), ("same-error", "0.27.0")])
def test_a_release_that_only_drops_the_flag_at_fault_is_no_fix(monkeypatch, without_the_flag, fix):
    def start(attempt):
        if attempt.without:
            return run(without_the_flag, purpose=attempt.purpose, change="without --swap-space")
        return run("started", "0.27.0", purpose=attempt.purpose, ignored=("--swap-space",))

    runs, found = fix_of(monkeypatch, run("same-error"), report().root_error, start, passed=["swap_space"])
    assert found == fix
    stored = replay(*runs, verdict="reproduced-and-fixed", fixed_in={"vllm": "0.27.0"}).to_dict()
    assert diagtools.load(stored).verdict == ("reproduced-and-fixed" if fix else "reproduced")


def test_workarounds_drop_only_what_the_user_set_and_may_matter():
    passed = ["enforce_eager", "dtype", "log_level", "VLLM_USE_DEEP_GEMM"]
    assert options_to_drop(["enforce_eager", "log_level", "port"], passed) == ["enforce_eager", "VLLM_USE_DEEP_GEMM"]


@pytest.mark.parametrize("name", ["log_level", "disable_log_stats", "logging_config.formatter", "stat_loggers"])
def test_a_flag_about_logging_may_be_left_out(name):
    assert not may_matter(flag_of(name))


@pytest.mark.parametrize(
    "name", ["logits_processors", "max_logprobs", "enable_custom_logit_processor", "dsa_paged_mqa_logits_backend"]
)
def test_a_flag_about_logits_is_not_about_logging(name):
    assert may_matter(flag_of(name))


def test_a_flag_that_holds_json_is_dropped_whole_before_its_keys_are():
    names = ["speculative_config.method", "speculative_config.tokens", "hf_overrides.rope"]
    assert options_to_drop(names, names) == ["speculative_config", "hf_overrides", *names[:2]]


@pytest.mark.parametrize(("peak", "fix"), [(70, "0.27.0"), (85, None)])
def test_out_of_memory_is_fixed_only_if_all_that_a_rank_holds_fits(monkeypatch, peak, fix):
    later = run("started", "0.27.0", weights_gib=(60,), peak_gib=peak)
    reported = report("torch.OutOfMemoryError: CUDA out of memory.").root_error
    assert fix_of(monkeypatch, run("simulation-stopped", weights_gib=(90,)), reported, lambda _: later)[1] == fix
