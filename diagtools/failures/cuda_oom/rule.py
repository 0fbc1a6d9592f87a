from diagtools.rules import Assessment, Failure, GpuScenario, Report, memory
from diagtools.rules.launch_flags import by_engine

# Each phase, with the functions that show it in a traceback.
# The first three come before the KV cache takes its share.
_PHASES = {
    "start": {"init_device", "init_torch_distributed"},
    "weights": {"load_model", "_initialize_model", "initialize_model", "create_weights", "load_weights"},
    "profiling": {"profile_run", "determine_available_memory", "determine_num_available_blocks"},
    "kv-cache": {"initialize_kv_cache", "_allocate_kv_cache", "_allocate_kv_cache_tensors", "init_memory_pool"},
    "waking": {"wake_up", "resume_memory_occupation"},
    "serving": {"execute_model", "sample_tokens", "run_batch", "forward_batch_generation"},
}
_WHEN = {
    "start": "It ran out while opening the device, before the model was loaded.",
    "weights": "It ran out while loading weights, before there is a KV cache, so the memory fraction plays no part.",
    "profiling": "It ran out in the profiling run, before there is a KV cache, so the memory fraction plays no part.",
    "kv-cache": "It ran out while allocating the KV cache.",
    "waking": "It ran out on waking from sleep, when the engine takes back the memory that it gave up.",
    "serving": "It ran out while serving, in the memory that the weights and the KV cache leave.",
}


def assess(report: Report) -> Assessment | None:
    seen = memory.out_of_memory(report)
    if seen is None:
        return None
    figures = memory.read_figures(seen)
    functions = {frame.function for frame in memory.failing_frames(report, seen)}
    phase = next((phase for phase, marks in _PHASES.items() if marks & functions), None)
    advice, cautions = memory.advice_from_figures(report, figures)
    batch = by_engine(report, "`--max-num-batched-tokens` and `--max-num-seqs`", "`--chunked-prefill-size`")
    fraction = None
    if phase in ("start", "waking"):
        advice = list(dict.fromkeys([*advice, memory.MAKE_ROOM]))
    elif phase == "weights":
        advice += [
            *_more_gpus(report),
            "Use a quantised checkpoint, or keep some weights in RAM with `--cpu-offload-gb`.",
        ]
    elif phase == "profiling":
        advice.append(f"Lower {batch}; for a multimodal model, also `--limit-mm-per-prompt`.")
    else:
        if figures.shortage not in ("oversized", "capped"):
            sentence, fraction = memory.lower_the_fraction(report, figures)
            advice.append(sentence)
        if phase != "kv-cache":
            advice.append(f"Make the batches smaller with {batch}.")
    details = memory.explain(figures)
    if phase:
        details.append(_WHEN[phase])
    return Assessment(
        seen=seen,
        details=details,
        advice=advice,
        cautions=cautions,
        is_symptom=not figures.show_the_cause,
        values={**figures.values, "phase": phase, "suggested_fraction": fraction},
    )


def _more_gpus(report: Report) -> list[str]:
    size, listed = report.parallel_size("tensor").number, len(report.gpus_in_use)
    replicas = (report.parallel_size("data").number or 1) * (report.setting("pipeline_parallel_size").number or 1)
    if size and 2 * size * replicas <= listed:
        return [f"Spread the weights over more of the {listed} GPUs: `--tensor-parallel-size {2 * size}`."]
    if listed == 1:
        return []
    return ["Spread the weights over more GPUs with `--tensor-parallel-size`."]


FAILURE = Failure(
    id="cuda-oom",
    title="The GPU is out of memory",
    cause="An allocation on the GPU failed.",
    links=("https://github.com/vllm-project/vllm/issues/11560",),
    assess=assess,
    signatures=(memory.OUT_OF_MEMORY,),
    version_note="If the same launch fits on another release, suspect a bug in the engine.",
    gpu_scenario=GpuScenario(
        broken_with={"expandable": False},
        fixed_with={"expandable": True},
        free_mib=4096,
        oldest_gpu=(7, 5),
        contrast="demonstration",
    ),
)
