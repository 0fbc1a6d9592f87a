from diagtools.rules import Assessment, Failure, GpuScenario, Report, Signature, sight

_REINIT = Signature(
    "fork-cuda-reinit", ("Cannot re-initialize CUDA",), r"Cannot re-initialize CUDA in forked subprocess"
)
_METHOD = "VLLM_WORKER_MULTIPROC_METHOD"
_GUARD = 'under `if __name__ == "__main__":`'


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _REINIT)
    if seen is None:
        return None
    own = f'Start your own processes with `multiprocessing.get_context("spawn")`, {_GUARD}.'
    details = []
    if report.engine == "sglang" or report.setting(_METHOD).value == "spawn":
        advice = [own]
        details.append("The engine is set to spawn its workers, so look for a fork in the code around it.")
    elif report.engine:
        advice = [f"Set `{_METHOD}=spawn`, and build the engine {_GUARD}."]
    else:
        advice = [own, f"In vLLM, set `{_METHOD}=spawn`."]
    return Assessment(
        seen=seen,
        details=details,
        advice=[*advice, "Or move every CUDA call, `torch.cuda.is_available()` included, to after the fork."],
    )


FAILURE = Failure(
    id="fork-cuda-reinit",
    title="CUDA was started before the workers were forked",
    cause="A forked child cannot use CUDA once its parent has started it. A script, a notebook cell or an "
    "imported library did so first.",
    links=("https://github.com/vllm-project/vllm/issues/7151", "https://github.com/vllm-project/vllm/issues/12754"),
    assess=assess,
    signatures=(_REINIT,),
    version_note="Newer vLLM switches to spawn when it sees that CUDA has started, but it cannot always see that.",
    depends_on=(_METHOD,),
    gpu_scenario=GpuScenario(
        broken_with={"start_method": "fork"},
        fixed_with={"start_method": "spawn"},
        oldest_gpu=(7, 5),
        contrast="workaround",
    ),
)
