"""From what a child told to an outcome, a verdict and a fix. The child's entries are made up here."""

import dataclasses
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from replays import H100, MESSAGE, replay, run

import diagtools
from diagtools.tasks.replay.child_run import Observed
from diagtools.tasks.replay.fix_search import options_to_drop, search_for_a_fix, search_releases
from diagtools.tasks.replay.outcome import Circumstances, judged
from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.verdict import verdict_on

FRAME = ("vllm/quantization/fp8.py", 563, "create_weights", "raise ValueError(")


def report(error=f"ValueError: {MESSAGE}", frame=FRAME):
    file, line, function, code = frame
    traceback = f'Traceback (most recent call last):\n  File "/env/site-packages/{file}", line {line}, in {function}'
    return diagtools.diagnose(f"vllm serve org/m -tp 8\n{traceback}\n    {code}\n{error}\n").report


def ending(reported=None, stage="model", circumstances=(), **changes):
    error = {"type": "ValueError", "message": MESSAGE, "frames": [FRAME], "causes": [], "ours": None, "doubt": None}
    observed = Observed()
    observed.add({"rank": None, "stages": 1, "ranks_per_stage": 8})
    observed.add({"rank": 0, "stage": stage, "error": {**error, "deliberate": True, "after_kernels": False, **changes}})
    known = Circumstances(reported and reported.root_error, True, H100, None, False, False, False, ())
    return judged(Run({}, "not-run"), observed, dataclasses.replace(known, **dict(circumstances))).outcome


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


def test_words_that_we_cause_by_a_lack_are_not_the_reports():
    message = "Unrecognized model type, which needs trust_remote_code"
    reported = report(f"ValueError: {message}")
    assert ending(reported, message=message) == "same-error"
    assert ending(reported, message=message, circumstances={"lacks_own_code": True}) == "simulation-stopped"


@pytest.mark.parametrize(
    "changes",
    [
        {"deliberate": False},
        {"doubt": "a stand-in answered"},
        {"stage": "forward"},
        {"type": "AssertionError", "message": "", "frames": [("vllm/a.py", 1, "f", "assert cache is not None")]},
        {"stage": "post-load", "after_kernels": True},
        {"message": "Please install flashinfer"},
        {"message": "enable_lora must be set", "circumstances": {"left_out": ("--enable-lora",)}},
        {"message": "no tokenizer", "circumstances": {"lacks_tokenizer": True}},
        {"message": "needs SM100", "circumstances": {"machine": dataclasses.replace(H100, gpu_known=False)}},
    ],
)
def test_an_error_that_we_may_have_caused_is_never_the_engines(changes):
    assert (ending(), ending(**changes)) == ("other-error", "simulation-stopped")


def test_advice_that_mentions_the_host_casts_no_doubt():
    assert ending(message="The KV cache is too small. This flag also controls CPU memory.") == "other-error"


def test_a_pipeline_has_started_only_when_each_of_its_stages_has():
    observed = Observed()
    observed.add({"rank": None, "stages": 2, "ranks_per_stage": 2})
    known = Circumstances(None, True, H100, None, False, False, False, ())
    observed.add({"rank": 0, "stage": "forward", "weight_bytes": 3 << 30, "finished": True})
    assert judged(Run({}, "not-run"), observed, known).outcome == "simulation-stopped"
    observed.add({"rank": 1, "stage": "forward", "weight_bytes": 1 << 30, "finished": True})
    both = judged(Run({}, "not-run"), observed, known)
    assert (both.outcome, both.weights_gib, list(both.skipped)) == ("started", (3, 3, 1, 1), ["weights"])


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
        (report("ImportError: cannot import name 'x'"), run("started"), "depends on the install"),
    ],
)
def test_not_reproduced_needs_a_run_that_passed_the_place_of_the_crash(reported, launch, why):
    verdict, said = verdict_on(reported, [launch], (), None, is_fixed=False)
    assert (verdict, said) == ("not-reproduced", None) if why is None else verdict == "incomplete" and why in said


def searched(outcomes):
    releases = [str(position) for position in range(len(outcomes))]
    starts, fails = (lambda r: r.outcome == "started"), (lambda r: r.outcome == "same-error")
    return search_releases(releases, lambda release: run(outcomes[int(release)], release), starts, fails)


@given(st.integers(0, 30), st.integers(1, 30))
def test_bisection_finds_the_first_release_that_starts(failing, starting):
    runs = searched(["same-error"] * failing + ["started"] * starting)
    assert runs[0].release == str(failing + starting - 1) and len(runs) <= 7
    assert min(int(r.release) for r in runs if r.outcome == "started") == failing


def test_a_release_with_no_answer_is_stepped_over_and_a_newest_that_fails_ends_the_search():
    runs = searched(["same-error", "started", "simulation-stopped", "started", "started", "not-run"])
    assert min(r.release for r in runs if r.outcome == "started") == "1"
    assert len(searched(["same-error"] * 9)) == 1


@pytest.mark.parametrize(("without_the_flag", "fix"), [("started", None), ("same-error", "0.27.0")])
def test_a_release_that_only_drops_the_flag_at_fault_is_no_fix(monkeypatch, without_the_flag, fix):
    def start(release, purpose, without=None):
        if without:
            return run(without_the_flag, purpose=purpose, change="without --swap-space")
        return run("started", release, purpose=purpose, ignored=("--swap-space",))

    monkeypatch.setattr("diagtools.tasks.replay.fix_search.replayed_releases", lambda *_: [Version("0.27.0")])
    flags = {"launch": SimpleNamespace(typed=["swap_space"]), "passed": ["swap_space"], "skew": {}}
    replayer = SimpleNamespace(engine=None, machine=H100, reported=report().root_error, run=start, **flags)
    runs, found = search_for_a_fix(replayer, [run("same-error")], [])
    assert found == fix
    stored = replay(run("same-error"), *runs, verdict="reproduced-and-fixed", fixed_in={"vllm": "0.27.0"}).to_dict()
    assert diagtools.load(stored).verdict == ("reproduced-and-fixed" if fix else "reproduced")


def test_workarounds_drop_only_what_the_user_set_and_may_matter():
    passed = ["enforce_eager", "dtype", "log_level", "VLLM_USE_DEEP_GEMM"]
    assert options_to_drop(["enforce_eager", "log_level", "port"], passed) == ["enforce_eager", "VLLM_USE_DEEP_GEMM"]


def test_an_error_during_an_import_is_not_called_the_engines():
    frames = [("transformers/hub_kernels.py", 89, "<module>", "Repository("), FRAME]
    assert (ending(), ending(frames=frames)) == ("other-error", "simulation-stopped")


def test_a_flag_that_was_left_out_is_not_found_inside_another_word():
    assert ending(message="This is not supported.", circumstances={"left_out": ("--port",)}) == "other-error"
