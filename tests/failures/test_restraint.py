"""What a diagnosis must not claim, and where the log outranks what we infer."""

import pytest
from support import ALL2ALL_ERROR, ILLEGAL_ACCESS, NEWEST, confidences, dump, example, finding, printed, triage

import diagtools
from diagtools.facts.multicast import multicast_of
from diagtools.facts.system import Gpu

MNNVL = "mnnvl-null-multicast"
SWITCHED = dump("0.26.0", "0.6.14", gpu="NVIDIA H200", count=8) + "vllm serve m -tp 8\n"
WARNED = "(Worker_TP0 pid=7) WARNING 08-14 10:02:30 [x.py:1] "
NO_MULTICAST = [
    "[rank0]:[W814 10:02:30.1 CUDASymmetricMemory.cu:1] Warning: SymmetricMemory: fail to export multicast handle.",
    "n:1:1 [0] NCCL INFO NVLS multicast support is not available on dev 0",
    f"{WARNED}SymmMemCommunicator: symmetric memory multicast operations are not supported.",
]
SGLANG = "python -m sglang.launch_server --model-path m "


def multicast(text):
    return multicast_of(diagtools.diagnose(text).report).value


def advice(text, failure):
    return " ".join(finding(text, failure)["advice"])


@pytest.mark.parametrize("line", NO_MULTICAST)
def test_a_log_that_denies_multicast_outranks_nv18(line):
    assert (multicast(SWITCHED), multicast(f"{SWITCHED}{line}\n")) == ("present", "absent")
    assert MNNVL not in confidences(SWITCHED)
    assert confidences(f"{SWITCHED}{line}\n")[MNNVL] == "at-risk"
    chosen = f"{WARNED}Auto-selected flashinfer allreduce backend: mnnvl"
    assert confidences(f"{SWITCHED}{line}\n{chosen}\n{ILLEGAL_ACCESS}\n")[MNNVL] == "confirmed"


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"gpu": "NVIDIA GH200 144G HBM3e", "count": 2}, None),
        ({"gpu": "NVIDIA H800", "count": 8, "link": "NV8"}, None),
        ({"gpu": "NVIDIA L20Y", "count": 8, "link": "NV8"}, None),
        ({"gpu": "NVIDIA H200 NVL", "count": 4, "link": "NV6"}, "absent"),
    ],
)
def test_where_the_matrix_does_not_settle_multicast(machine, expected):
    text = dump("0.26.0", **machine) + "vllm serve m -tp 2\n"
    assert multicast(text) == expected
    if expected is None:
        assert multicast(f"{text}n:1:1 [0] NCCL INFO NVLS multicast support is available on dev 0\n") == "present"


def test_nothing_is_predicted_from_a_trace_that_the_log_contradicts():
    bridged = dump("0.26.0", "0.6.14", gpu="NVIDIA H100 NVL", link="NV12") + "vllm serve m -tp 2\n"
    chosen = f"{WARNED}Initialized FlashInfer Allreduce norm fusion workspace with backend=trtllm\n"
    assert MNNVL in confidences(bridged) and MNNVL not in confidences(bridged + chosen)


def test_a_signature_that_is_not_the_root_error_is_not_confirmed():
    first = 'Traceback (most recent call last):\n  File "/x/vllm/a.py", line 1, in f\n    g()\nKeyError: 7\n\n'
    result = triage(first + ALL2ALL_ERROR)
    assert (result["status"], result["root_error"]["type"]) == ("unknown-error", "KeyError")
    assert [found["confidence"] for found in result["findings"]] == ["elsewhere"]


@pytest.mark.parametrize(
    ("mark", "platform"),
    [
        ("--device npu --attention-backend ascend", "ascend"),
        ("\nsource /usr/local/Ascend/ascend-toolkit/set_env.sh", "ascend"),
        ("\nROCM_HOME: /opt/rocm", "rocm"),
    ],
)
def test_another_vendors_hang_gets_no_advice_for_nvidia(mark, platform):
    text = f"{SGLANG}{mark}\n[2026-05-09 10:02:44 TP0] Watchdog timeout (self.watchdog_timeout=300)\n"
    text_shown = printed(text)
    assert triage(text)["platform"] == platform and "Xid" not in text_shown and "CUDA_LAUNCH_BLOCKING" not in text_shown


def test_a_report_gets_no_link_to_the_other_engine():
    assert any(
        "vllm-project" in link for link in finding(f"vllm serve m\n{ILLEGAL_ACCESS}", "illegal-memory-access")["links"]
    )
    assert not any("vllm" in link for link in finding(f"{SGLANG}\n{ILLEGAL_ACCESS}", "illegal-memory-access")["links"])


@pytest.mark.parametrize(
    ("flags", "wanted", "unwanted"),
    [
        ("", "--disable-decode-cuda-graph --disable-prefill-cuda-graph", "--disable-cuda-graph"),
        ("--disable-decode-cuda-graph", "--disable-prefill-cuda-graph", "--disable-decode"),
        ("--cuda-graph-backend-prefill disabled", "--disable-decode-cuda-graph", "--disable-prefill"),
        ("--disable-decode-cuda-graph --disable-prefill-cuda-graph", "", "--disable-"),
    ],
)
def test_no_flag_is_asked_for_that_is_set_already(flags, wanted, unwanted):
    text_shown = advice(f"[pip3] sglang==1.0.1\n{SGLANG}{flags}\n{ILLEGAL_ACCESS}", "illegal-memory-access")
    assert wanted in text_shown and unwanted not in text_shown


@pytest.mark.parametrize(("file", "advised"), [("flashinfer.py", True), ("mla/flashinfer_mla.py", False)])
def test_the_workspace_variable_is_advised_only_where_it_is_read(file, advised):
    error = example("attention-workspace-overflow").strip().splitlines()[-1].partition("RuntimeError")[2]
    frame = f'  File "/x/site-packages/vllm/v1/attention/backends/{file}", line 1, in forward\n    run()\n'
    text = f"{dump('0.26.0')}Traceback (most recent call last):\n{frame}RuntimeError{error}\n"
    assert ("VLLM_FLASHINFER_WORKSPACE_BUFFER_SIZE" in advice(text, "attention-workspace-overflow")) == advised


@pytest.mark.parametrize(
    ("failure", "gpu", "launch"),
    [
        ("attention-sinks-unsupported", "NVIDIA A100-SXM4-80GB", "openai/gpt-oss-20b --attention-backend FLASHINFER"),
        ("moe-backend-unsupported", "NVIDIA H200", "Qwen/Qwen3-30B-A3B-FP8 --moe-backend flashinfer_trtllm"),
    ],
)
def test_a_prediction_past_the_checked_releases_stays_and_says_so(failure, gpu, launch):
    checked, later = (
        finding(f"{dump(vllm, gpu=gpu)}vllm serve {launch}", failure) for vllm in (NEWEST["vllm"], "99.0.0")
    )
    assert later["confidence"] == "at-risk" and NEWEST["vllm"] in later["cautions"][0] and not checked["cautions"]


def test_what_upstream_has_seen_working_too_is_only_a_risk():
    failure = "custom-allreduce-invalid-argument"
    assert finding(example(failure), failure)["risk_only"]


@pytest.mark.parametrize("code", [109, 110, 136, 143, 155, 156, 158])
def test_xids_that_need_a_reset(code):
    assert "xid-hardware-fault" in confidences(f"[12.3] NVRM: Xid (PCI:0000:3b:00): {code}, pid=7, name=python")


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("NVIDIA L20Y", (9, 0)),
        ("NVIDIA L20", (8, 9)),
        ("NVIDIA RTX PRO 5000 72GB Blackwell", (12, 0)),
        ("NVIDIA RTX 6000D", (12, 0)),
        ("NVIDIA RTX 6000 Ada Generation", (8, 9)),
        ("NVIDIA Thor", (11, 0)),
        ("Orin (nvgpu)", (8, 7)),
        ("Tesla P40", (6, 1)),
        ("Tesla P100-PCIE-16GB", (6, 0)),
        ("GRID A100D-4-40C", (8, 0)),
        ("NVIDIA L40S-48Q", (8, 9)),
        ("NVIDIA Graphics Device", None),
    ],
)
def test_gpu_names(name, capability):
    assert Gpu(0, name).capability == capability
