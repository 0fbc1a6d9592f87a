"""The timings, and the known failures that each is relevant to."""

from __future__ import annotations

from dataclasses import dataclass

from diagtools.util.errors import InputError

FLASHINFER = "0.6.13"
ALLREDUCE, PAGES = "allreduce-rmsnorm", "attention-pages"


@dataclass(frozen=True)
class Subject:
    """One thing that `bench` can time: how it is measured and what it needs."""

    id: str
    title: str
    module: str
    method: str
    bears_on: tuple[str, ...]
    free_mib: int
    needs_flashinfer: bool = True
    experimental: str | None = None  # why it is experimental, if it is
    reported: tuple[str, ...] = ()  # figures from upstream, which we did not measure


SUBJECTS = (
    Subject(
        PAGES,
        "Decode attention at page 544 and at smaller pages",
        "time_attention",
        "Qwen3-Next's shape in bfloat16. CUDA events around one graph replay, with L2 flushed before each. Native is "
        "FlashInfer's paged decode without tensor cores; TRTLLM is `trtllm_batch_decode_with_kv_cache`, which is XQA "
        "on Hopper. Bandwidth counts the KV bytes read.",
        bears_on=("trtllm-page-size",),
        free_mib=6144,
    ),
    Subject(
        "view-vs-to",
        "The cost of `.view` against `.to` on routing weights",
        "time_view",
        "Eight weights a token. CUDA events around 50 eager calls, so the host's time counts: `.view` launches no "
        "kernel. Only `.view` gives the weights back.",
        bears_on=("topk-weights-int32",),
        free_mib=1024,
        needs_flashinfer=False,
    ),
    Subject(
        ALLREDUCE,
        "All-reduce with RMSNorm: MNNVL, TRTLLM and unfused",
        "time_allreduce",
        "Hidden size 4096 in bfloat16, one torchrun for each variant, and the slowest rank's time. On GPUs, CUDA "
        "events around a graph of 10 calls. Unfused is a copy, NCCL's all-reduce and torch's RMSNorm; vLLM's own "
        "custom all-reduce can beat that on small messages.",
        bears_on=("mnnvl-null-multicast", "trtllm-allreduce-slow-on-bridges"),
        free_mib=4096,
        experimental="its multi-GPU kernels are untested on real GPUs; the harness has run on CPU ranks and one GPU",
        reported=(
            "H100 NVL: 259 ms a token with TRTLLM, against 25 ms unfused (vLLM pull 48075).",
            "H200 NVL: about 34 times slower with TRTLLM than unfused (vLLM issue 48071).",
        ),
    ),
)


def get_subject(name: str) -> Subject:
    """Return the subject with this id, or raise an InputError that lists the ids."""
    for subject in SUBJECTS:
        if subject.id == name:
            return subject
    raise InputError(f"no timing is called {name!r}; the names are {', '.join(subject.id for subject in SUBJECTS)}")
