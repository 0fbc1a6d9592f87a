import pytest

import diagtools

SGLANG = "python -m sglang.launch_server --model-path org/m"


@pytest.mark.parametrize(
    ("title", "launch", "reruns"),
    [
        (
            "Gibberish",
            f"{SGLANG} --speculative-algorithm EAGLE --kv-cache-dtype fp8_e4m3 --disable-cuda-graph",
            ["without `--kv-cache-dtype`", "without `--speculative-algorithm`", "with `--disable-radix-cache`"],
        ),
        ("Gibberish", "vllm serve org/m --kv-cache-dtype auto --no-enable-prefix-caching", ["with `--enforce-eager`"]),
        ("Gibberish", "", []),
        ("Gibberish with EAGLE3", f"{SGLANG} --speculative-algorithm EAGLE3 --kv-cache-dtype fp8_e4m3", []),
        ("It is slow", "NCCL_P2P_DISABLE=1 vllm serve org/m --enforce-eager",
         ["without `--enforce-eager`", "without `NCCL_P2P_DISABLE`"]),
        ("It is slow", "CUDA_LAUNCH_BLOCKING=0 vllm serve org/m", []),
        ("It hangs", f"{SGLANG} --enable-hierarchical-cache", ["without `--enable-hierarchical-cache`"]),
    ],
)  # fmt: skip
def test_only_features_in_use_are_suspects(title, launch, reruns):
    clues = diagtools.diagnose(f"{title}\n\n{launch}").to_dict()["clues"]
    assert [suspect["rerun"] for suspect in clues["suspects"]] == reruns


def test_a_silent_failure_that_an_unknown_fact_leaves_open_is_named():
    text = "Gibberish\n\nvllm==0.11.0\n"
    given = {"VLLM_ALL2ALL_BACKEND": "flashinfer_all2allv"}
    assert "It may be topk-weights-int32" in str(diagtools.diagnose(text, given=given))
    assert "topk-weights-int32" not in str(diagtools.diagnose(text.replace("0.11.0", "0.12.0"), given=given))
