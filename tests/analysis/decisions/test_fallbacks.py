import pytest
from support import NEWEST, dump, released, triage

import diagtools
from diagtools.analysis.decisions.fallbacks import FALLBACKS
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.triage import decision_section

pytestmark = pytest.mark.newest_release

VLLM, SGLANG = "(Worker_TP0 pid=7) WARNING 08-14 10:02:30 [x.py:1] ", "[2026-08-14 10:02:31 TP0] "
TRACED = ("allreduce", "attention", "all2all")
REJECTED = f"{VLLM}Some attention backends are not valid for cuda with C(has_sink=True). Reasons: "
TRITON = f"{VLLM}Using TRITON_ATTN attention backend out of potential backends: ['TRITON_ATTN'].\n"
NO_WORKSPACE = f"{VLLM}Failed to initialize FlashInfer All Reduce workspace: CUDA driver error: invalid argument.\n"
MOE = VLLM + "Using '{}' NvFp4 MoE backend out of potential backends: ['FLASHINFER_TRTLLM', 'MARLIN'].\n"
CUSTOM = "Custom allreduce is disabled because it's not supported on more than two PCIe-only GPUs."
SPAWN = "We must use the `spawn` multiprocessing start method. Overriding VLLM_WORKER_MULTIPROC_METHOD to 'spawn'."
LINES = [
    (VLLM + CUSTOM, "custom-allreduce", "off"),
    (f"{VLLM}Custom collectives are disabled because this multi-node group", "custom-allreduce", "off"),
    (f"{SGLANG}CustomAllReduceV2 is disabled because your platform lacks GPU P2P capability", "custom-allreduce", "off"),
    (f"{SGLANG}CustomAllreduce is disabled due to an unsupported world size: 3.", "custom-allreduce", "off"),
    (f"{SGLANG}Setup Custom allreduce failed with invalid argument. To silence this", "custom-allreduce", "off"),
    (f"{VLLM}SymmMemCommunicator: Device capability 8.9 not supported, communicator is not available.", "symm-mem", "off"),
    (f"{SGLANG}TorchSymmMemCommunicator: World size 3 not supported, communicator is not available.", "symm-mem", "off"),
    (NO_WORKSPACE, "flashinfer-allreduce", "off"),
    (f"{SGLANG}Failed to initialize FlashInfer workspace (backend=trtllm): x. Disabling it.", "flashinfer-allreduce", "off"),
    (f"{NO_WORKSPACE}{VLLM}FlashInfer mnnvl allreduce workspace unavailable (likely no NVSwitch multicast support); falling back to trtllm backend for single node.", "flashinfer-allreduce", "trtllm"),
    ("n:1:1 [0] NCCL INFO Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2 : CUDA error 1 'x'. Proceeding without NVLS support.", "nvls", "off"),
    ("n:1:1 [0] NCCL INFO cuMem host allocations do not appear to be working; falling back to a /dev/shm/ based", "nccl-host-memory", "/dev/shm"),
    (VLLM + SPAWN, "start-method", "spawn"),
    (f"{REJECTED}{{FLASH_ATTN: [attention sinks not supported]}}.\n{TRITON}", "attention-fallback", "TRITON_ATTN"),
    (f"{dump('0.9.2')}{VLLM}Cannot use FlashAttention-2 backend for Volta and Turing GPUs.\n{VLLM}Using XFormers backend.", "attention-fallback", "XFORMERS"),
    (f"{VLLM}--block-size 8 precluded higher-priority backend(s) FLASH_ATTN. Using FLEX_ATTENTION instead, which", "attention-fallback", "FLEX_ATTENTION"),
    (f"{SGLANG}FlashAttention3 only supports fp8_e4m3 if using FP8; Setting attention backend to triton.", "attention-fallback", "triton"),
    (MOE.format("MARLIN"), "moe-backend", "MARLIN"),
    (f"{VLLM}  moe       |    48 | MarlinExperts | model.layers.0-47.mlp.experts", "moe-kernels", "MarlinExperts"),
    (f"{VLLM}Your GPU does not have native support for FP4 computation but FP4 quantization is being used.", "fp4-kernels", "marlin"),
    (f"{SGLANG}Your GPU does not have native support for FP8 computation but FP8 quantization is being used.", "fp8-kernels", "marlin"),
    (f"{VLLM}FlashInfer is not available. Falling back to the PyTorch-native implementation of top-p & top-k sampling.", "flashinfer-sampler", "off"),
    (f"{VLLM}FlashInfer top-p/top-k sampling unavailable: no nvcc; falling back.", "flashinfer-sampler", "off"),
    (f"{VLLM}FlashInfer kernels are disabled: flashinfer-cubin is not installed and nvcc (CUDA_HOME", "flashinfer-kernels", "off"),
]  # fmt: skip


def fallbacks(text):
    """Return the report's decisions that are fallbacks, as JSON data."""
    return [decision for decision in triage(text)["decisions"] if decision["id"] not in TRACED]


@pytest.mark.parametrize(("text", "name", "outcome"), LINES)
def test_a_fallback_is_a_decision_and_no_failure(text, name, outcome):
    (found,) = fallbacks(text)
    assert (found["id"], found["outcome"], found["observed"], found["steps"]) == (name, outcome, outcome, [])
    assert found["evidence"]["text"] in text and found.keys() == triage("vllm serve m")["decisions"][0].keys()
    assert (triage(text)["status"], triage(text)["findings"]) == ("no-error-seen", [])


def test_every_kind_has_a_line_above():
    assert {name for _, name, _ in LINES} == {fallback.id for fallback in FALLBACKS}


@pytest.mark.parametrize(
    "text",
    [
        f"{VLLM}SymmMemCommunicator: Using override max_size: 1024 bytes",
        MOE.format("FLASHINFER_TRTLLM"),
        f"{REJECTED}{{}}.\n{TRITON}",
        f"{REJECTED}{{FLASH_ATTN: [head_size not supported]}}.\nValueError: No valid attention backend found for cuda",
        f"{NO_WORKSPACE}{VLLM}Initialized FlashInfer Allreduce norm fusion workspace with backend=trtllm",
        f"Why does it say {CUSTOM}",
        f'logger.warning("{CUSTOM}")',
    ],
)
def test_what_is_no_fallback(text):
    assert fallbacks(text) == []


def test_the_terminal_gives_one_sentence_and_the_page_one_table():
    diagnosis = diagtools.diagnose("\n".join([*[VLLM + CUSTOM] * 8, VLLM + SPAWN]))
    output = " ".join(Terminal().diagnosis(diagnosis).split())
    assert "Fallbacks in the log: Custom all-reduce (off), Worker start (spawn)." in output
    assert [row[0] for row in decision_section.section(diagnosis.decisions)[-1].rows] == [
        "Custom all-reduce",
        "Worker start",
    ]


def test_the_table_of_backends_as_the_released_code_writes_it():
    release = released("vllm", NEWEST["vllm"])
    source = release.read("vllm/model_inspection.py")
    module = {"__name__": __name__}
    exec(compile(source.replace("import torch.nn as nn", "class nn: Module = object"), "m", "exec"), module)

    def table(*rows, kind="attention"):
        entries = [
            module["LayerBackend"](kind, name, details, tuple(f"{place}.{i}.attn" for i in range(count)))
            for name, details, place, count in rows
        ]
        lines = ["Backends selected for M (m):", *module["format_layer_backends"](entries).splitlines()]
        return "".join(f"(Worker_TP0 pid=7) INFO 12-01 10:02:30 [utils.py:415] {line}\n" for line in lines)

    model = table(
        ("FLASH_ATTN", (), "visual.blocks", 27),
        ("GDN_ATTN", (), "model.layers", 36),
        ("FLASHINFER", (("kv_cache", "fp8"),), "model.layers", 12),
    )
    draft = table(("TRITON_ATTN", (), "model.layers", 1))
    attention = triage(dump("0.35.0") + model + draft)["decisions"][1]
    assert (attention["observed"], attention["outcome"]) == ("FLASHINFER", "FLASHINFER")
    (moe,) = fallbacks(dump("0.35.0") + table(("TritonExperts", (), "model.layers", 48), kind="moe"))
    assert (moe["id"], moe["outcome"]) == ("moe-kernels", "TritonExperts")
