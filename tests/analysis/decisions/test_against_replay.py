"""Our traces against what the whole engine chooses on a simulated machine."""

import pytest
from support import NEWEST, model_folder, only_in_ci

import diagtools

pytestmark = only_in_ci

HYBRID = ("Qwen/Qwen3-Next-80B-A3B-Instruct", "Qwen3NextForCausalLM", "qwen3_next")
DENSE = ("Qwen/Qwen3-32B", "Qwen3ForCausalLM", "qwen3")
NEWEST_VLLM = NEWEST["vllm"]


@pytest.mark.newest_release
@pytest.mark.parametrize(
    ("release", "model", "gpu", "tp"),
    [
        (NEWEST_VLLM, HYBRID, "B200", 2),
        (NEWEST_VLLM, DENSE, "H100", 2),
        (NEWEST_VLLM, DENSE, "A100-SXM4-80GB", 2),
        (NEWEST_VLLM, DENSE, "B200", 1),
        ("0.26.0", HYBRID, "B200", 2),
        ("0.26.0", DENSE, "H100", 8),
        ("0.11.1", HYBRID, "B200", 1),
    ],
)
def test_a_trace_gives_what_the_engine_chooses(tmp_path, release, model, gpu, tp):
    name, *kind = model
    diagnosis = diagtools.diagnose(f"vllm serve {name} -tp {tp}", given={"vllm": release, "gpu": f"{tp} x {gpu}"})
    (run,) = diagtools.replay_launch(
        diagnosis, model_dir=model_folder(tmp_path, *kind, num_hidden_layers=4, num_experts=16)
    ).runs
    traces = {decision.id: decision for decision in diagnosis.decisions}
    assert run.outcome == "started" and "attention" not in run.steered
    assert traces["attention"].outcome == run.chosen["attention"]
    fusion = traces["allreduce"].step("fusion")
    assert bool(fusion and fusion.value == "yes") == ("fuse_allreduce_rms" in run.chosen["fusion"])
    if model is HYBRID:
        block, page = (traces["attention"].step(step).value.partition(",")[0] for step in ("block", "page"))
        assert (block, page) == (str(run.chosen["block_size"]), str(run.chosen["kernel_block_size"]))
