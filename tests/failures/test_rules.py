import pytest
from support import ALL2ALL_ERROR, ILLEGAL_ACCESS, SHARED, confidences, dump, example, finding, needs_shared, triage

from diagtools.analysis.matching.catalogue import all_failures, file_of

ALL2ALL, TOPK, MNNVL = "all2all-prepare-workspace", "topk-weights-int32", "mnnvl-null-multicast"
SCHEMA, PAGE = "op-schema-enum-default", "trtllm-page-size"
SLOW = "trtllm-allreduce-slow-on-bridges"
FP4_SERVE = "VLLM_USE_FLASHINFER_MOE_FP4=1 vllm serve org/m-NVFP4 -dp 2"
BY_VARIABLE = f"VLLM_ALL2ALL_BACKEND=flashinfer_all2allv {FP4_SERVE}\n"
BY_FLAG = f"{FP4_SERVE} --all2all-backend flashinfer_all2allv\n"
LOGGED = "(Worker_TP0 pid=1) INFO 07-31 09:09:49 [flashinfer_all_reduce.py:170] "
MNNVL_READY = f"{LOGGED}Initialized FlashInfer Allreduce norm fusion workspace with backend=mnnvl\n"
BRIDGED = dump("0.26.0", "0.6.14", gpu="NVIDIA H200 NVL", count=4, link="NV6")
SCHEMA_ERROR = (
    "RuntimeError:\ninvalid numeric default value:\nf(SymInt routing_method_type=RoutingMethodType.DeepSeekV3)"
)
PAGE_ERROR = "RuntimeError: Expect (32 <= headDim <= 2048) && (numTokensPerPage <= 128), got headDimPerCtaV=%d, headDimQk=%d, headDimV=%d, numTokensPerPage=%d"
QWEN = "vllm serve Qwen/Qwen3-Next-80B-A3B-Instruct"


@pytest.mark.parametrize("failure", all_failures(), ids=lambda failure: failure.id)
def test_each_failure_matches_its_example_and_its_page(failure):
    if failure.is_silent or failure.id == SLOW:
        expected = "at-risk"
    elif failure.id == "pcie-p2p-hang":
        expected = "likely"  # a hang has no error to confirm it
    elif failure.is_symptom or failure.id in ("cuda-oom", "oom-capture-warmup"):  # in those two the GPU is just full
        expected = "symptom"
    else:
        expected = "confirmed"
    found = confidences(example(failure.id))
    assert found[failure.id] == expected
    assert expected == "at-risk" or next(iter(found)) == failure.id
    page = file_of(failure, "README.md").read_text()
    assert all(text in page for text in (*failure.links, *failure.fixed_in.values()))


@needs_shared
@pytest.mark.parametrize(("failure", "also"), [(ALL2ALL, {TOPK: "at-risk"}), (SCHEMA, {}), (PAGE, {})])
def test_the_original_reports(failure, also):
    text = (SHARED / f"reports/issue-{failure}.txt").read_text()
    assert confidences(text) == {failure: "confirmed", **also}
    assert finding(text, failure)["version_status"] == "unknown"
    assert "VLLM_USE_TRTLLM_ATTENTION" not in triage(text)["settings"]


@pytest.mark.parametrize(
    ("text", "confidence", "status"),
    [
        (dump("0.11.0") + BY_VARIABLE + ALL2ALL_ERROR, "confirmed", "affected"),
        (dump("0.11.1rc3.dev47+g074475541") + BY_FLAG + ALL2ALL_ERROR, "confirmed", "unknown"),
        (dump("0.12.1.dev3+g074475541") + BY_FLAG + ALL2ALL_ERROR, "confirmed", "unknown"),
        (dump("0.12.0") + BY_FLAG + ALL2ALL_ERROR, "unexpected", "fixed"),
        (dump("0.11.0+cu129") + ALL2ALL_ERROR, "likely", "affected"),
        (ALL2ALL_ERROR, "likely", "unknown"),
        (dump("0.11.0") + BY_VARIABLE + f"I get `{ALL2ALL_ERROR}` at start-up.", "likely", "affected"),
        (dump("0.11.0") + BY_VARIABLE, "at-risk", "affected"),
    ],
)
def test_confidence_and_version_status(text, confidence, status):
    found = finding(text, ALL2ALL)
    assert (found["confidence"], found["version_status"]) == (confidence, status)


def test_advice_uses_the_spelling_of_the_reporters_version():
    def advice(text):
        return " ".join(finding(text + ALL2ALL_ERROR, ALL2ALL)["advice"])

    assert "VLLM_ALL2ALL_BACKEND=allgather_reducescatter" in advice(dump("0.11.0") + BY_FLAG)
    assert "--all2all-backend" not in advice(dump("0.11.0") + BY_FLAG)
    assert "--all2all-backend allgather_reducescatter" in advice(dump("0.11.1rc3.dev4") + BY_FLAG)
    assert "Upgrade" not in advice(dump("0.16.0") + BY_FLAG)


def test_a_setting_that_the_release_does_not_know_is_flagged_and_ignored():
    result = triage(dump("0.11.0") + BY_FLAG)
    assert result["findings"] == []
    assert "there it is `VLLM_ALL2ALL_BACKEND=flashinfer_all2allv`" in result["warnings"][0]


@pytest.mark.parametrize(
    ("vllm", "flashinfer", "at_risk"),
    [
        ("0.11.0", "0.4.0", True),
        ("0.11.0", "0.3.1", False),
        ("0.11.0", "0.5.2", False),
        ("0.11.1", "0.5.1", False),
        ("0.11.0", None, False),
        ("0.30.1.dev5+g0123456ab", "0.5.1", False),
    ],
)
def test_int32_weights_need_both_packages_affected(vllm, flashinfer, at_risk):
    assert (TOPK in confidences(dump(vllm, flashinfer) + BY_VARIABLE)) == at_risk


@pytest.mark.parametrize(
    ("text", "confidence"),
    [
        (BRIDGED + MNNVL_READY + ILLEGAL_ACCESS, "confirmed"),
        (
            BRIDGED + MNNVL_READY + "Failed: Cuda error /a.cuh:455 'an illegal memory access was encountered'",
            "confirmed",
        ),
        (BRIDGED + f"VLLM_FLASHINFER_ALLREDUCE_BACKEND=mnnvl vllm serve m -tp 2\n{ILLEGAL_ACCESS}", "confirmed"),
        (MNNVL_READY + ILLEGAL_ACCESS, "likely"),
        (BRIDGED.replace("0.26.0", "0.27.0") + MNNVL_READY + ILLEGAL_ACCESS, "unexpected"),
        (BRIDGED + "vllm serve m -tp 2", "at-risk"),
        (BRIDGED + f"vllm serve m -tp 2\n{ILLEGAL_ACCESS}", "at-risk"),
        (BRIDGED + "vllm serve MiniMaxAI/MiniMax-M3 -tp 2 --enforce-eager", "at-risk"),
        (BRIDGED + ILLEGAL_ACCESS, None),
        (BRIDGED + "vllm serve m -tp 2 --enforce-eager", None),
        (BRIDGED + "vllm serve m -tp 2 -cc.pass_config.fuse_allreduce_rms=false", None),
        (BRIDGED + "VLLM_FLASHINFER_ALLREDUCE_BACKEND=trtllm vllm serve m -tp 2", None),
        (BRIDGED.replace("0.26.0", "0.24.0") + "vllm serve m -tp 2", None),
        (BRIDGED + f"Could it be Auto-selected flashinfer allreduce backend: mnnvl?\n{ILLEGAL_ACCESS}", None),
        (BRIDGED + MNNVL_READY + MNNVL_READY.replace("mnnvl", "trtllm") + ILLEGAL_ACCESS, None),
        (dump("0.26.0", gpu="NVIDIA H100 80GB HBM3", count=8) + MNNVL_READY + ILLEGAL_ACCESS, None),
        (dump("0.26.0", gpu="NVIDIA A100-PCIE-40GB", link="NV12") + "vllm serve m -tp 2", None),
        (dump("0.28.0", gpu="NVIDIA H200", link=None) + MNNVL_READY + ILLEGAL_ACCESS, None),
    ],
)
def test_mnnvl_needs_its_evidence_and_no_multicast(text, confidence):
    assert confidences(text).get(MNNVL) == confidence


def test_an_illegal_access_without_mnnvl_evidence_stays_unknown():
    assert triage(BRIDGED + f"vllm serve m -tp 2\n{ILLEGAL_ACCESS}")["status"] == "unknown-error"


def test_mnnvl_advice():
    found = finding(BRIDGED + MNNVL_READY + ILLEGAL_ACCESS, MNNVL)
    assert '"fuse_allreduce_rms":false' in found["advice"][0]
    assert "reported 10 to 34 times slower" in found["cautions"][0]
    always_fused = finding(BRIDGED + "vllm serve deepseek-ai/DeepSeek-V3.2 -tp 4", MNNVL)
    assert "fuse_allreduce_rms" not in " ".join(always_fused["advice"])
    two_nodes = finding(BRIDGED + "vllm serve m -tp 8 --nnodes 2", MNNVL)
    assert "=trtllm" not in " ".join(two_nodes["advice"])


@pytest.mark.parametrize(
    ("text", "confidence"),
    [
        (dump("0.14.1", python="3.10.12") + SCHEMA_ERROR, "confirmed"),
        (dump("0.14.1", python="3.12.3") + SCHEMA_ERROR, "unexpected"),
        (dump("0.14.1", python="3.10.12") + SCHEMA_ERROR.replace("RoutingMethodType", "OtherEnum"), None),
        (dump("0.14.1", python="3.10.12") + "VLLM_USE_FLASHINFER_MOE_FP8=1 vllm serve m", "at-risk"),
        (dump("0.14.1", python="3.10.12") + "vllm serve m", None),
    ],
)
def test_op_schema(text, confidence):
    assert confidences(text).get(SCHEMA) == confidence


@pytest.mark.parametrize(
    ("text", "confidence"),
    [
        (f"{QWEN}\n{PAGE_ERROR} 256 256 256 544", "confirmed"),
        (f"{QWEN}\nRuntimeError: The numTokensPerPage must be power of 2.", "confirmed"),
        (f"vllm serve org/other\n{PAGE_ERROR}128128128400", "likely"),
        (f"vllm serve org/other --block-size 256\n{PAGE_ERROR}128128128256", None),
        (f"vllm serve org/other\n{PAGE_ERROR} 16 16 16 64", None),
        (f"{QWEN}\n", "at-risk"),
        (f"VLLM_ATTENTION_BACKEND=FLASH_ATTN {QWEN}\n", None),
        (f"python -m sglang.launch_server\n{PAGE_ERROR}256256256544", None),
    ],
)
def test_page_size(text, confidence):
    assert confidences(dump("0.11.0", "0.3.1") + text).get(PAGE) == confidence


def test_with_tp_unknown_every_layout_that_gives_544_is_listed():
    values = finding(f"{QWEN} -tp $TP\n{PAGE_ERROR}256256256544", PAGE)["values"]
    assert [(found["tensor_parallel"], found["kv_bytes"]) for found in values["layouts"]] == [(1, 2), (2, 2), (4, 1)]
    assert (values["page"], values["kernel_page"], values["layouts"][0]["state_bytes"]) == (544, 32, 1_097_728)


@pytest.mark.parametrize(
    ("options", "page"), [("-tp 4", 272), ("-tp 8", 144), ("-tp 1 --kv-cache-dtype fp8", 1072), ("-tp 2", 544)]
)
def test_the_page_is_derived_from_the_launch(options, page):
    values = finding(f"{QWEN} {options}\n{PAGE_ERROR}256256256{page}", PAGE)["values"]
    assert (values["page"], values["layouts"][0]["block"]) == (page, page)


def test_turning_trtllm_off_is_a_warning_and_never_advice():
    found = finding(example(PAGE), PAGE)
    assert "VLLM_USE_TRTLLM_ATTENTION" not in " ".join(found["advice"])
    assert "VLLM_USE_TRTLLM_ATTENTION=0" in found["cautions"][0]
    assert "gibberish" in found["cautions"][0]


def test_ranks_that_outnumber_the_gpus_leave_multicast_unknown():
    log = f"INFO 01-01 00:00:00 [x.py:1] Auto-selected flashinfer allreduce backend: mnnvl\n{ILLEGAL_ACCESS}\n"
    machine = dump("0.26.0", gpu="NVIDIA H200", count=8)
    assert confidences(f"{machine}vllm serve m -tp 16\n{log}") == {"mnnvl-null-multicast": "likely"}
    assert confidences(f"{machine}vllm serve m -tp 8\n{log}") == {"illegal-memory-access": "symptom"}
