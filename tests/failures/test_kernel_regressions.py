"""Upstream bugs between an engine and its kernels: the Mamba cache, the decode planner, and two silent ones in MoE."""

import pytest
from support import causes, confidences, dump, example, finding, only_in_ci, printed, released, reproduced

from diagtools.analysis.matching.catalogue import get_failure
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.sweep import run_probes

LINES, BLOCKS, PLAN = "mamba-cache-lines-assert", "mamba-cache-too-few-blocks", "fast-plan-arguments"
BIAS, NAN = "routing-bias-float32", "nvfp4-per-token-nan"
CONVOLUTION = ("vllm/model_executor/layers/mamba/ops/causal_conv1d.py", "causal_conv1d_update")
SHORTCUT = ("vllm/v1/attention/backends/flashinfer.py", "fast_plan_decode", "self._cached_module.plan(")
FLASHINFER_PLAN = ("flashinfer/decode.py", "plan", "self._plan()")
FFI = ("python/tvm_ffi/cython/function.pxi", "core.Function.__call__", "call()")
REFUSAL = "max_num_seqs (256) exceeds available Mamba cache blocks (30). Each decode sequence requires one block."
MISMATCH = "Mismatched number of arguments when calling: `plan(0: int) -> Array<int>`. Expected 19 but got 18 arguments"
SHIFTED = "TypeError: copy_(): argument 'non_blocking' must be bool, not NoneType"
DEEPSEEK = "vllm serve deepseek-ai/DeepSeek-R1 -tp 2"
SEEN, HEALTHY, LACKING = "failure-seen", "healthy", "not-applicable"
BOUNDARIES = {
    LINES: {"0.10.1.1": LACKING, "0.10.2": SEEN, "0.17.1": SEEN, "0.18.0": HEALTHY, "0.20.0": HEALTHY},
    BLOCKS: {"0.19.1": LACKING, "0.20.0": SEEN},
    PLAN: {"0.10.0": LACKING, "0.10.1": SEEN, "0.14.1": SEEN, "0.16.0": SEEN, "0.17.0": HEALTHY},
}


def raised(error, *frames):
    lines = [f'  File "/v/site-packages/{file}", line 9, in {name}\n    {code}\n' for file, name, code in frames]
    return f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"


def advice(text, failure):
    return " ".join(finding(text, failure)["advice"])


ASSERTION = raised("AssertionError", (*CONVOLUTION, "assert num_cache_lines >= batch"))
WRONG_COUNT = raised(f"TypeError: {MISMATCH}", SHORTCUT, FFI)


@pytest.fixture(scope="module")
def probed():
    plan = Plan.checked(list(BOUNDARIES))
    probes = [(failure, release) for failure in plan.failures for release in BOUNDARIES[failure.id]]
    for failure, release in probes:
        for wanted in (failure.scenario.releases("broken") | {"vllm": release}).items():
            released(*wanted)
    runs = run_probes(plan, probes, progress=False)
    return {(failure.id, release): run for (failure, release), run in zip(probes, runs, strict=True)}


@pytest.mark.parametrize("name", BOUNDARIES)
@only_in_ci
def test_the_released_code_on_both_sides_of_each_boundary(probed, name):
    assert {release: probed[name, release].outcome for release in BOUNDARIES[name]} == BOUNDARIES[name]
    for stated in get_failure(name).affected:
        assert {stated.first, stated.fixed} <= BOUNDARIES[name].keys()
        for release, outcome in BOUNDARIES[name].items():
            assert (stated.status(release) == "affected") == (outcome == SEEN), release


def test_one_fix_shrinks_the_graphs_and_the_later_one_asks_for_fewer_sequences(probed):
    assert [probed[LINES, release].observed["batch"] for release in ("0.17.1", "0.18.0", "0.20.0")] == [256, 96, 96]
    assert ["max_num_seqs" in probed[LINES, release].summary for release in ("0.18.0", "0.20.0")] == [False, True]


def test_on_the_cpu_a_wrong_count_is_only_a_precondition(probed):
    counts = {release: probed[PLAN, release].observed for release in ("0.10.1", "0.16.0", "0.17.0")}
    assert [(count["flashinfer_passes"], count["shortcut_passes"]) for count in counts.values()] == [
        (20, 15),
        (20, 19),
        (20, 20),
    ]
    assert [probed[PLAN, release].saw for release in ("0.14.1", "0.16.0")] == ["related-error", "precondition"]


@pytest.mark.parametrize(("name", "release"), [(LINES, "0.10.2"), (BLOCKS, "0.20.0"), (PLAN, "0.14.1")])
def test_triage_knows_what_the_released_code_raised(probed, name, release):
    assert causes(dump(release) + probed[name, release].error.traceback) == {name: "confirmed"}


def test_as_many_sequences_as_blocks_are_accepted():
    assert [run.outcome for run in reproduced([BLOCKS])[BLOCKS].runs] == [SEEN, HEALTHY]


@pytest.mark.parametrize(
    "text",
    [
        raised("AssertionError", (*CONVOLUTION, "assert weight.stride(1) == 1  # Need this")),
        raised("AssertionError", (*CONVOLUTION, "assert conv_state.size(0) >= batch")),
        raised("RuntimeError: Triton Error [CUDA]: out of memory", (*CONVOLUTION, "kernel[grid](")),
        "Is it safe to delete `assert num_cache_lines >= batch`?\n",
        ASSERTION.replace("vllm/model_executor/", "sglang/srt/"),
        "WARNING 03-20 10:00:00 [compilation.py:1] Capping cudagraph capture sizes from max 512 to 96 to fit "
        "Mamba cache blocks (100 blocks available).\n",
        "ValueError: In Mamba cache align mode, block_size (2096) must be <= max_num_batched_tokens (2048).\n",
    ],
)
def test_look_alikes_of_a_small_mamba_cache(text):
    assert not {LINES, BLOCKS} & confidences(text).keys()


@pytest.mark.parametrize(
    ("vllm", "confidence", "said", "unsaid"),
    [
        ("0.10.1", "unexpected", "same run", "Upgrade"),
        ("0.11.0", "confirmed", "`--max-num-seqs`", "--max-cudagraph-capture-size"),
        ("0.17.1", "confirmed", "`--max-cudagraph-capture-size`", "--max-num-seqs"),
        ("0.18.0", "unexpected", "report a regression", "Upgrade"),
    ],
)
def test_advice_for_the_assertion_fits_the_release(vllm, confidence, said, unsaid):
    text = dump(vllm) + ASSERTION
    assert confidences(text)[LINES] == confidence
    assert said in advice(text, LINES) and unsaid not in advice(text, LINES)


@pytest.mark.parametrize("error", [f"ValueError: {REFUSAL}", f"RuntimeError: Worker failed with error '{REFUSAL}'"])
def test_the_refusal_gives_the_limit_and_no_upgrade(error):
    found = finding(f"{dump('0.26.0')}{error}\n", BLOCKS)
    assert (found["confidence"], found["values"]) == ("confirmed", {"max_num_seqs": 256, "blocks": 30})
    assert "`--max-num-seqs 30`" in found["advice"][0] and "pgrade" not in " ".join(found["advice"])


@pytest.mark.parametrize(("share", "advised"), [("0.8", True), ("0.97", False)])
def test_a_share_of_memory_that_is_high_already_is_not_raised(share, advised):
    text = f"{dump('0.26.0')}vllm serve m --gpu-memory-utilization {share}\nValueError: {REFUSAL}\n"
    assert ("--gpu-memory-utilization" in advice(text, BLOCKS)) == advised


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        (WRONG_COUNT, True),
        (f"RuntimeError: Error in tensor core plan: {MISMATCH}\n", True),
        (f"RuntimeError: Error in tensor core plan: {MISMATCH[:58]}\n", True),
        (raised(SHIFTED, SHORTCUT, FLASHINFER_PLAN), True),
        (f"TypeError: {MISMATCH}\n", False),
        (raised(f"TypeError: {MISMATCH}", SHORTCUT, FLASHINFER_PLAN, FFI), False),
        (raised(f"TypeError: {MISMATCH.replace('plan(', 'paged_run(')}", SHORTCUT, FFI), False),
        (f"RuntimeError: Error in standard plan: {MISMATCH}\n", False),
        ("RuntimeError: Error in tensor core plan: CUDA error: invalid argument\n", False),
        (raised(SHIFTED, FLASHINFER_PLAN), False),
        (f"{SHIFTED}\n", False),
    ],
)
def test_only_vllms_own_call_of_the_planner_matches(text, matches):
    assert (PLAN in confidences(dump("0.11.2", "0.6.1") + text)) == matches


@pytest.mark.parametrize(
    ("vllm", "flashinfer", "said", "unsaid"),
    [
        ("0.10.0", "0.5.3", "same run", "upgrade"),
        ("0.11.0", "0.6.13", "'flashinfer-python<0.4'", "--enforce-eager"),
        ("0.11.2", "0.5.3", "--enforce-eager", "<0.4"),
        ("0.16.0", "0.6.18", "flashinfer-python==0.6.3", "--enforce-eager"),
        ("0.11.2.dev9+g0123456ab", None, "your vLLM's requirements", "pip install"),
        ("0.17.0", "0.6.18", "report a regression", "upgrade"),
    ],
)
def test_advice_for_the_planner_fits_both_releases(vllm, flashinfer, said, unsaid):
    given = advice(dump(vllm, flashinfer) + WRONG_COUNT, PLAN)
    assert said in given and unsaid not in given


@pytest.mark.parametrize(
    ("flashinfer", "at_risk"),
    [("0.6.6", False), ("0.6.7", True), ("0.6.7.post3", True), ("0.6.8", False), (None, False)],
)
def test_the_bias_is_misread_only_by_one_flashinfer(flashinfer, at_risk):
    assert (BIAS in confidences(dump("0.19.1", flashinfer) + DEEPSEEK)) == at_risk


@pytest.mark.parametrize("vllm", ["0.17.0", "0.17.1", "0.19.1", "0.20.0", "0.20.2", "0.21.0"])
def test_the_bias_is_predicted_on_the_releases_whose_source_has_no_cast(vllm):
    source = released("vllm", vllm).read("vllm/model_executor/layers/fused_moe/experts/trtllm_fp8_moe.py")
    before_the_call, call, _ = source.partition("flashinfer.fused_moe.trtllm_fp8_block_scale_moe(")
    assert call
    is_cast = "e_score_correction_bias.to(" in before_the_call
    assert (BIAS in confidences(dump(vllm, "0.6.7") + DEEPSEEK)) != is_cast


@pytest.mark.parametrize(
    ("gpu", "command"),
    [
        ("NVIDIA H200", DEEPSEEK),
        ("NVIDIA GeForce RTX 5090", DEEPSEEK),
        ("NVIDIA B200", "vllm serve deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"),
        ("NVIDIA B200", "vllm serve deepseek-ai/DeepSeek-R1-0528-Qwen3-8B"),
        ("NVIDIA B200", "vllm serve nvidia/DeepSeek-R1-NVFP4"),
        ("NVIDIA B200", f"{DEEPSEEK} --moe-backend triton"),
        ("NVIDIA B200", f"{DEEPSEEK} --enable-eplb"),
        ("NVIDIA B200", f"{DEEPSEEK} --all2all-backend deepep_low_latency"),
        ("NVIDIA B200", f"VLLM_USE_FLASHINFER_MOE_FP8=0 {DEEPSEEK}"),
        (
            "NVIDIA B200",
            f"{DEEPSEEK}\nINFO 04-20 10:02:11 [fp8.py:1] Using DEEPGEMM Fp8 MoE backend out of potential backends: []",
        ),
    ],
)
def test_the_bias_is_not_blamed_where_that_kernel_does_not_route(gpu, command):
    assert BIAS not in confidences(f"{dump('0.19.1', '0.6.7', gpu=gpu)}{command}\n")


def test_on_a_dev_build_the_bias_is_only_a_possibility():
    text = example(BIAS).replace(": 0.19.1", ": 0.19.1rc1.dev29+g0123456ab")
    assert BIAS not in confidences(text) and f"It may be {BIAS}" in printed(text).replace("`", "")


def test_advice_for_the_bias_names_the_pin():
    assert "0.6.6" in advice(example(BIAS), BIAS)
    assert "0.6.8.post1" in advice(dump("0.21.0", "0.6.7") + DEEPSEEK, BIAS)


@pytest.mark.parametrize(
    ("old", "new", "at_risk"),
    [
        ("0.6.17", "0.6.15.post1", False),
        ("0.6.17", "0.6.16", True),
        ("0.6.17", "0.6.18", False),
        ("nvfp4_online", "modelopt_fp4", False),
        ("nvfp4_online", "nvfp4_online --moe-runner-backend flashinfer_trtllm_routed", True),
        ("nvfp4_online", "nvfp4_online --moe-runner-backend flashinfer_cutedsl", False),
    ],
)
def test_nan_needs_per_token_scales_on_trtllm(old, new, at_risk):
    assert (NAN in confidences(example(NAN).replace(old, new))) == at_risk


@pytest.mark.parametrize("name", [BIAS, NAN])
def test_a_silent_failure_never_explains_an_error(name):
    found = finding(example(name) + raised("ValueError: NaN in the logits", ("a/b.py", "f", "g()")), name)
    assert (found["confidence"], found["explains_root_error"]) == ("at-risk", False)


@pytest.mark.parametrize(("speculation", "is_blamed"), [("{'method': 'dflash'}", True), ("None", False)])
def test_a_draft_model_is_blamed_for_the_mamba_page_only_if_there_is_one(speculation, is_blamed):
    log = [line for line in example("mamba-page-not-unified").splitlines() if not line.startswith("vllm serve")]
    text = "\n".join([f"llm = LLM('org/m', speculative_config={speculation})", *log])
    advice = " ".join(finding(text, "mamba-page-not-unified")["advice"])
    assert ("--speculative-config" in advice) == is_blamed
