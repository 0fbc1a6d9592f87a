import re

import pytest
from support import confidences, dump, example, triage

import diagtools
from diagtools.output.views.triage.decision_figure import draw_decision
from diagtools.output.views.triage.decision_section import mermaid

MADE = "INFO 01-01 00:00:00 [x.py:1] Initialized FlashInfer Allreduce norm fusion workspace with backend="
BRIDGED = {"gpu": "NVIDIA H100 NVL", "link": "NV12"}


def decision(text, name):
    """Return the report's decision with this id, as JSON data."""
    return next(found for found in triage(text)["decisions"] if found["id"] == name)


def step(found, name):
    """Return the decision's step with this id."""
    return next(step for step in found["steps"] if step["id"] == name)


@pytest.mark.parametrize(
    ("vllm", "outcome", "findings"),
    [
        ("0.16.0", "off", {}),
        ("0.19.0", "off", {}),
        ("0.24.0", "trtllm", {"trtllm-allreduce-slow-on-bridges": "at-risk"}),
        ("0.26.0", "crash", {"mnnvl-null-multicast": "at-risk"}),
        ("0.27.0", "trtllm", {"trtllm-allreduce-slow-on-bridges": "at-risk"}),
    ],
)
def test_bridged_gpus_by_release(vllm, outcome, findings):
    text = dump(vllm, **BRIDGED) + "vllm serve m -tp 2"
    assert (decision(text, "allreduce")["outcome"], confidences(text)) == (outcome, findings)


def test_multicast_is_inferred_and_a_full_mesh_does_not_prove_it():
    command = "vllm serve m -tp 4"
    mesh = decision(dump("0.26.0", gpu="NVIDIA H200", count=4, link="NV6") + command, "allreduce")
    assert (mesh["outcome"], step(mesh, "multicast")["origin"]) == ("crash", "inferred")
    assert decision(dump("0.26.0", gpu="NVIDIA H200", count=4) + command, "allreduce")["outcome"] == "mnnvl"


def test_trtllm_on_a_switch_is_not_called_slow():
    text = dump("0.24.0", gpu="NVIDIA H200", count=8) + "vllm serve m -tp 8"
    assert (decision(text, "allreduce")["outcome"], confidences(text)) == ("trtllm", {})


def test_an_unknown_input_shows_both_branches_and_what_to_ask():
    found = decision(dump("0.26.0", gpu="NVIDIA H200", link=None) + "vllm serve m -tp 2", "allreduce")
    (fork,) = found["forks"]
    assert (found["outcome"], fork["branches"]) == ("unknown", {"yes": ["mnnvl"], "no": ["crash"]})
    assert "diagtools collect" in fork["ask"] and step(found, "multicast")["value"] is None


def test_a_size_is_1_only_where_a_command_lacks_it():
    machine = dump("0.26.0", gpu="NVIDIA H200")
    outcomes = [
        decision(machine + launch, "allreduce")["outcome"] for launch in ("", "vllm serve m -tp $N", "vllm serve m")
    ]
    assert outcomes == ["unknown", "unknown", "off"]


def test_the_log_wins_and_a_disagreement_is_shown():
    text = f"{dump('0.26.0', gpu='NVIDIA H200', count=8)}vllm serve m -tp 2\n{MADE}trtllm\n"
    found = decision(text, "allreduce")
    assert [found[key] for key in ("outcome", "predicted", "observed", "disagrees")] == [
        "trtllm",
        "mnnvl",
        "trtllm",
        True,
    ]
    assert "where our trace gives" in diagtools.diagnose(text)._repr_mimebundle_()["text/html"]


def test_an_mnnvl_workspace_in_the_log_does_not_contradict_a_crash():
    found = decision(example("mnnvl-null-multicast"), "allreduce")
    assert (found["outcome"], found["observed"], found["disagrees"]) == ("crash", "mnnvl", False)


def test_a_dev_build_is_traced_on_both_sides():
    found = decision(dump("0.26.1rc1.dev5+g1234567", "0.6.14", **BRIDGED) + "vllm serve m -tp 2", "allreduce")
    assert (found["outcome"], found["releases"]) == ("unknown", ["0.26.0", "0.27.0"])
    assert "0.26.0 gives `crash`, and 0.27.0 gives `trtllm`" in found["notes"][0]


@pytest.mark.parametrize(("vllm", "outcome"), [("0.6.3", "unknown"), ("0.40.0", "mnnvl")])
def test_a_release_outside_the_checked_range_is_said_to_be(vllm, outcome):
    found = decision(dump(vllm, count=8) + "vllm serve m -tp 2", "allreduce")
    assert found["outcome"] == outcome and "outside the releases that were checked" in found["notes"][0]


def test_from_0_32_nodes_are_counted_for_each_group():
    command = "VLLM_FLASHINFER_ALLREDUCE_BACKEND=trtllm vllm serve m -tp 8 -pp 2 --nnodes 2"
    outcomes = [decision(dump(vllm, count=8) + command, "allreduce")["outcome"] for vllm in ("0.31.0", "0.32.0")]
    assert outcomes == ["error", "trtllm"]


@pytest.mark.parametrize(
    ("vllm", "gpu", "launch", "expected"),
    [
        ("0.11.0", "NVIDIA B200", "Qwen/Qwen3-Next-80B", ("FLASHINFER", "544", "544, over the kernel's 128")),
        ("0.17.1", "NVIDIA B200", "Qwen/Qwen3-Next-80B -tp 4", ("FLASHINFER", "288", "32")),
        ("0.18.0", "NVIDIA B200", "Qwen/Qwen3-Next-80B -tp 4", ("FLASHINFER", "272", "16")),
        ("0.26.0", "NVIDIA H200", "meta-llama/Llama-3.1-8B", ("FLASH_ATTN", "16", "16")),
        ("0.26.0", "NVIDIA L40S", "meta-llama/Llama-3.1-8B --kv-cache-dtype fp8", ("FLASHINFER", "16", "16")),
        ("0.29.0", "NVIDIA B200", "Qwen/Qwen3-Next-80B --attention-backend FLASH_ATTN", ("FLASH_ATTN", "640", "128")),
        ("0.26.0", "NVIDIA B200", "deepseek-ai/DeepSeek-V3", ("unknown", None, None)),
        ("0.26.0", "NVIDIA B200", "/models/ours", ("unknown", "16", "16")),
        ("0.26.0", "NVIDIA B200", "/models/ours --attention-backend TRITON_ATTN", ("TRITON_ATTN", None, None)),
    ],
)
def test_attention(vllm, gpu, launch, expected):
    found = decision(dump(vllm, "0.3.1", gpu=gpu, count=8) + f"vllm serve {launch}", "attention")
    assert (found["outcome"], step(found, "block")["value"], step(found, "page")["value"]) == expected


@pytest.mark.parametrize(
    ("line", "observed"),
    [
        ("Using Flash Attention backend on V1 engine.", "FLASH_ATTN"),
        ("Using FLASHINFER attention backend out of potential backends: ['FLASHINFER'].", "FLASHINFER"),
        ("Using AttentionBackendEnum.TRITON_ATTN backend.", "TRITON_ATTN"),
        ("Using backend AttentionBackendEnum.FLASH_ATTN for vit attention", None),
        ("Using TRITON backend for Unquantized MoE", None),
        ("Using AgRsAll2AllManager all2all manager.", "allgather_reducescatter"),
        ("Using FlashInferAllToAllManager all2all manager.", "flashinfer_all2allv"),
        ("Using Flashinfer all2allv manager.", "flashinfer_all2allv"),
        ("Using DeepEP Low-Latency all2all manager.", "deepep_low_latency"),
    ],
)
def test_what_the_log_says_was_chosen(line, observed):
    name = "all2all" if "all2all" in line else "attention"
    assert decision(f"{dump('0.17.0')}INFO 01-01 00:00:00 [x.py:1] {line}\n", name)["observed"] == observed


@pytest.mark.parametrize(
    ("vllm", "launch", "outcome"),
    [
        ("0.10.2", "vllm serve m -dp 2", "naive"),
        ("0.11.0", "vllm serve m -dp 2", "allgather_reducescatter"),
        ("0.11.0", "vllm serve m", "not-applicable"),
        ("0.11.0", "vllm serve m -dp 2 --all2all-backend pplx", "error"),
        ("0.10.2", "VLLM_ALL2ALL_BACKEND=mori vllm serve m", "not-applicable"),
        ("0.11.0", "VLLM_ALL2ALL_BACKEND=mori vllm serve m", "error"),
        ("0.13.0", "VLLM_ALL2ALL_BACKEND=naive vllm serve m -dp 2 --all2all-backend pplx", "pplx"),
        ("0.15.0", "VLLM_ALL2ALL_BACKEND=naive vllm serve m -dp 2 --all2all-backend pplx", "naive"),
        ("0.16.0", "VLLM_ALL2ALL_BACKEND=pplx vllm serve m -dp 2", "allgather_reducescatter"),
        ("0.17.0", "vllm serve m -dp 2 --all2all-backend pplx", "allgather_reducescatter"),
        ("0.17.0", "vllm serve m -dp 2 --all2all-backend flashinfer_nvlink_two_sided", "error"),
        ("0.18.0", "vllm serve m -dp 2 --all2all-backend flashinfer_all2allv", "flashinfer_nvlink_two_sided"),
        ("0.23.0", "vllm serve m --all2all-backend mori", "error"),
        ("0.35.0", "vllm serve m -dp 2 -ep", "flashinfer_nvlink_one_sided"),
        ("0.35.0", "vllm serve m -dp 2 -ep --all2all-backend alltoall_batched", "error"),
        ("0.35.0", "vllm serve m -dp 2", "allgather_reducescatter"),
    ],
)
def test_all2all(vllm, launch, outcome):
    assert decision(dump(vllm) + launch, "all2all")["outcome"] == outcome


@pytest.mark.parametrize(("vllm", "outcome"), [("0.19.0", "FLASHINFER"), ("0.20.0", "FLASH_ATTN")])
def test_batch_invariance_rules_flashinfer_out(vllm, outcome):
    text = dump(vllm, gpu="NVIDIA B200") + "VLLM_BATCH_INVARIANT=1 vllm serve meta-llama/Llama-3.1-8B"
    assert decision(text, "attention")["outcome"] == outcome


def test_another_platform_gets_no_decisions():
    assert triage(dump("0.26.0", gpu="AMD Instinct MI300X", link=None) + "vllm serve m -tp 2")["decisions"] == []


def test_a_name_from_the_report_stays_text_in_the_charts():
    text = dump("0.26.0") + """vllm serve m -dp 2 --all2all-backend 'x"]-->y[<img>```%%{init}'"""
    found = diagtools.diagnose(text).decisions[2]
    labels = re.findall(r'"([^"]*)"', mermaid(found))
    assert found.outcome == "error" and any("img" in label for label in labels)
    assert not re.search(r"[<>`%$\[\]]", "".join(labels)) and draw_decision(found).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("vllm", "flags", "used"),
    [("0.26.0", "-pcp 2 -ep", True), ("0.25.1", "-pcp 2 -ep", False), ("0.26.0", "-pcp 2", False)],
)
def test_prefill_ranks_exchange_tokens_too(vllm, flags, used):
    outcome = decision(f"{dump(vllm)}vllm serve m {flags}", "all2all")["outcome"]
    assert outcome == ("allgather_reducescatter" if used else "not-applicable")


@pytest.mark.parametrize(("backend", "manager"), [("mooncake_ep", "MooncakeEP"), ("mori_low_latency", "Mori")])
def test_the_log_names_mooncake_and_mori(backend, manager):
    logged = f"INFO 01-01 00:00:00 [x.py:1] Using {manager}All2AllManager all2all manager."
    found = decision(f"{dump('0.35.0')}vllm serve m -dp 2 -ep --all2all-backend {backend}\n{logged}", "all2all")
    assert found["observed"] and (found["predicted"], found["disagrees"]) == (backend, False)


@pytest.mark.parametrize(
    ("vllm", "flags", "block"),
    [("0.26.0", "", "544"), ("0.35.0", "", "576"), ("0.35.0", "--no-enable-prefix-caching", "544")],
)
def test_prefix_caching_aligns_a_hybrid_models_block(vllm, flags, block):
    found = decision(f"{dump(vllm)}vllm serve Qwen/Qwen3-Next-80B -tp 2 {flags}", "attention")
    assert step(found, "block")["value"] == block
