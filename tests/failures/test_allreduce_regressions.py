"""The failures of FlashInfer's all-reduce workspace: what tells them apart, their advice, and their ranges."""

import dataclasses

import pytest
from support import causes, dump, example, finding, only_in_ci, released

from diagtools.analysis.matching.catalogue import get_failure
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.sweep import run_probes

CACHE, DRAFT = "allreduce-workspace-after-cache", "allreduce-draft-wider"
ONE_SHOT, UNCHECKED = "mnnvl-one-shot-forced", "mnnvl-batch-unchecked"
SERVE = "vllm serve m -tp 2\n"
WITH_DRAFT = """vllm serve m -tp 2 --speculative-config '{"model":"d","num_speculative_tokens":3}'\n"""
WARNED = "(Worker_TP0 pid=7) WARNING 08-14 10:02:30 [x.py:1] "
NO_WORKSPACE = "AssertionError: Flashinfer workspace must be initialized when using flashinfer\n"
TOO_SMALL = (
    "ValueError: The buffer size in the given workspace is insufficient for the given problem size. "
    "Buffer: 698368 bytes, Required: 1605632 bytes.\n"
)
FUSED_OP = ("vllm/compilation/passes/fusion/allreduce_rms_fusion.py", "call_trtllm_fused_allreduce_norm")
GEMMA_NORM = ("vllm/model_executor/layers/fused_allreduce_gemma_rms_norm.py", "fused_allreduce_gemma_rms_norm")


def traceback(*frames):
    lines = [f'  File "/v/site-packages/{file}", line 1, in {function}\n    call()\n' for file, function in frames]
    return "Traceback (most recent call last):\n" + "".join(lines)


GRAPH, LAYER = traceback(FUSED_OP), traceback(GEMMA_NORM, FUSED_OP)
COMMUNICATOR = traceback(("vllm/distributed/device_communicators/flashinfer_all_reduce.py", "all_reduce"))


def overflow(tokens=8192, hidden=2560):
    return (
        f"ValueError: Workspace validation failed:\n  - token_num ({tokens}) * hidden_dim ({hidden}) exceeds "
        "workspace max_token_num (8192) * hidden_dim (2048). This may cause Illegal Memory Access.\n"
    )


def advice(text, failure):
    return " ".join(finding(text, failure)["advice"])


@pytest.mark.parametrize(
    ("text", "confidence"),
    [
        (f"VLLM_USE_MEGA_AOT_ARTIFACT=1 {SERVE}{NO_WORKSPACE}", "confirmed"),
        (f"{WARNED}reconstructed serializable fn from standalone compile artifacts\n{NO_WORKSPACE}", "confirmed"),
        (SERVE + NO_WORKSPACE, "likely"),
        (f"VLLM_USE_MEGA_AOT_ARTIFACT=0 {SERVE}{NO_WORKSPACE}", "unexpected"),
        (f"VLLM_USE_MEGA_AOT_ARTIFACT=1 {SERVE}", None),
        (NO_WORKSPACE.replace("workspace", "allreduce workspace"), None),
        (f"{WARNED}Failed to initialize FlashInfer All Reduce workspace: out of memory.\n{NO_WORKSPACE}", None),
        (f"{WARNED}AllReduce fusion pass is disabled: flashinfer workspace creation failed: x\n{NO_WORKSPACE}", None),
    ],
)
def test_a_missing_workspace_is_the_caches_fault_only_if_none_failed_to_be_made(text, confidence):
    assert causes(dump("0.18.1") + text).get(CACHE) == confidence


@pytest.mark.parametrize(
    ("text", "confidence"),
    [
        (WITH_DRAFT + GRAPH + overflow(), "confirmed"),
        (overflow(), "likely"),
        (SERVE + GRAPH + overflow(), None),
        (WITH_DRAFT + GRAPH + overflow(tokens=9000, hidden=2048), None),
        (WITH_DRAFT + COMMUNICATOR + overflow(), None),
        (WITH_DRAFT + "ValueError: Workspace validation failed:\n  - world_size (4) does not match workspace\n", None),
        (WITH_DRAFT + WARNED + overflow().replace("ValueError:", "Workspace is insufficient for problem size."), None),
    ],
)
def test_only_a_wider_batch_under_speculation_is_the_drafts_fault(text, confidence):
    assert causes(dump("0.28.0") + text).get(DRAFT) == confidence


@pytest.mark.parametrize(
    ("vllm", "flashinfer", "text", "expected"),
    [
        ("0.24.0", "0.6.13", SERVE + GRAPH, {ONE_SHOT: "confirmed"}),
        ("0.24.0", "0.6.13", WITH_DRAFT + GRAPH, {ONE_SHOT: "confirmed"}),
        ("0.23.1rc1.dev600+g0123456ab", "0.6.13", SERVE + GRAPH, {ONE_SHOT: "confirmed"}),
        ("0.24.0", None, SERVE + GRAPH, {ONE_SHOT: "likely"}),
        ("0.24.0", "0.6.12", SERVE + GRAPH, {}),
        ("0.24.0", "0.6.12", WITH_DRAFT + GRAPH, {DRAFT: "likely"}),
        ("0.28.0", None, WITH_DRAFT + GRAPH, {DRAFT: "likely"}),
        ("0.28.0", None, SERVE + GRAPH, {}),
        ("0.29.0", None, WITH_DRAFT + GRAPH, {}),
        ("0.24.0", "0.6.13", SERVE + COMMUNICATOR, {UNCHECKED: "confirmed"}),
        ("0.28.0", None, WITH_DRAFT + COMMUNICATOR, {UNCHECKED: "confirmed"}),
        ("0.24.0", "0.6.13", SERVE + LAYER, {ONE_SHOT: "confirmed"}),
        ("0.28.0", None, SERVE + LAYER, {UNCHECKED: "confirmed"}),
        ("0.24.0", "0.6.13", SERVE, {ONE_SHOT: "likely", UNCHECKED: "likely"}),
        ("0.28.0", None, SERVE, {UNCHECKED: "likely"}),
        ("0.29.0", None, SERVE, {}),
    ],
)
def test_the_frames_and_versions_tell_the_causes_of_a_small_mnnvl_workspace_apart(vllm, flashinfer, text, expected):
    assert causes(dump(vllm, flashinfer) + text + TOO_SMALL) == expected


@pytest.mark.parametrize("error", [NO_WORKSPACE, overflow(), TOO_SMALL])
def test_sglang_gets_none_of_them(error):
    assert causes(f"python -m sglang.launch_server --model-path m --speculative-algorithm EAGLE\n{error}") == {}


@pytest.mark.parametrize(
    ("failure", "inside", "workaround"),
    [
        (CACHE, "0.18.1", "VLLM_USE_MEGA_AOT_ARTIFACT=0"),
        (DRAFT, "0.28.0", '"fuse_allreduce_rms":false'),
        (ONE_SHOT, "0.24.0", "VLLM_FLASHINFER_ALLREDUCE_BACKEND=trtllm"),
        (UNCHECKED, "0.28.0", "VLLM_ALLREDUCE_USE_FLASHINFER=0"),
    ],
)
def test_only_an_affected_release_is_told_to_upgrade(failure, inside, workaround):
    text, fixed = example(failure), get_failure(failure).fixed_in["vllm"]
    assert f"Upgrade to vLLM {fixed}" in advice(text, failure)
    assert workaround in advice(text, failure)
    for outside in ("0.16.0", fixed):
        elsewhere = text.replace(inside, outside)
        if failure == ONE_SHOT:  # there the same frames have another cause
            assert failure not in causes(elsewhere)
        else:
            assert causes(elsewhere)[failure] == "unexpected"
            assert "Upgrade" not in advice(elsewhere, failure)


def test_a_workaround_that_cannot_help_is_left_out():
    forced = dump("0.24.0", "0.6.13")
    assert "=trtllm" not in advice(f"{forced}vllm serve m -tp 4 --nnodes 2\n{GRAPH}{TOO_SMALL}", ONE_SHOT)
    assert "fuse_allreduce_rms" not in advice(forced + SERVE + LAYER + TOO_SMALL, ONE_SHOT)
    assert "VLLM_ALLREDUCE_USE_FLASHINFER" not in advice(dump("0.28.0") + SERVE + LAYER + TOO_SMALL, UNCHECKED)


def outcomes(failure_id, releases, **changes):
    """Probe releases of vLLM, with some fields of the scenario changed."""
    failure = get_failure(failure_id)
    failure = dataclasses.replace(failure, scenario=dataclasses.replace(failure.scenario, **changes))
    for wanted in (*failure.scenario.companions.items(), *(("vllm", release) for release in releases)):
        released(*wanted)
    runs = run_probes(Plan((failure,)), [(failure, release) for release in releases], progress=False)
    return [run.outcome for run in runs]


@pytest.mark.parametrize(
    ("failure", "last"), [(CACHE, "0.18.1"), (DRAFT, "0.28.0"), (ONE_SHOT, "0.24.0"), (UNCHECKED, "0.28.0")]
)
@only_in_ci
def test_the_released_code_has_the_stated_range(failure, last):
    (stated,) = get_failure(failure).affected
    releases = ["0.16.0", stated.first, last, stated.fixed]
    assert [stated.status(release) for release in releases] == ["not-affected", "affected", "affected", "fixed"]
    assert outcomes(failure, releases) == ["not-applicable", "failure-seen", "failure-seen", "healthy"]


def test_flashinfer_ignores_a_forced_one_shot_before_0_6_13():
    assert outcomes(ONE_SHOT, ["0.24.0"], companions={"flashinfer-python": "0.6.12"}) == ["healthy"]


def test_a_wider_draft_overflows_an_mnnvl_workspace_too():
    assert outcomes(DRAFT, ["0.28.0", "0.29.0"], broken_with={"backend": "mnnvl"}) == ["failure-seen", "healthy"]
