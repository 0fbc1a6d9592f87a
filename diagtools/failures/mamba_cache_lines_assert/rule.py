from diagtools.rules import Affected, Assessment, Error, Failure, GpuScenario, Report, Scenario
from diagtools.rules.launch_flags import smaller_graphs

_ASSERTION = "assert num_cache_lines >= batch"


def assess(report: Report) -> Assessment | None:
    error = next((error for error in report.errors if error.role != "handled" and _is_the_assertion(error)), None)
    if error is None:
        return None
    return Assessment(
        error=error,
        advice=[
            f"Lower {smaller_graphs(report)} until it starts: the largest decode graph must have no more sequences "
            "than the cache has blocks.",
            "Or give the cache more blocks, with a higher `--gpu-memory-utilization` or more GPUs.",
            "Upgrade to vLLM 0.18.0 or later. Up to 0.19.1 it shrinks the graphs by itself; from 0.20.0 on it stops, "
            "and names the `max_num_seqs` that fits.",
        ],
    )


def _is_the_assertion(error: Error) -> bool:
    """It has no message, and the function has other bare assertions, so only its line of code tells."""
    if error.type != "AssertionError":
        return False
    line = error.raising_line or (error.frames[-1].code if error.frames else None)
    return line == _ASSERTION


FAILURE = Failure(
    id="mamba-cache-lines-assert",
    title="A decode graph has more sequences than the Mamba cache has blocks",
    cause="vLLM chooses the sizes of its CUDA graphs before it knows how many cache blocks fit in memory. "
    "The convolution of a hybrid model then asserts that there is a block for each sequence.",
    affected=(Affected("vllm", first="0.10.2", fixed="0.18.0"),),
    links=("https://github.com/vllm-project/vllm/issues/34094", "https://github.com/vllm-project/vllm/pull/34571"),
    assess=assess,
    engines=("vllm",),
    any_platform=True,
    scenario=Scenario("vllm", broken="0.17.1", fixed="0.18.0", contrast="release"),
    gpu_scenario=GpuScenario("vllm", broken="0.17.1", fixed="0.18.0", oldest_gpu=(8, 0), contrast="release"),
)
