import re

from diagtools.rules import Assessment, Failure, Frame, GpuScenario, Report, Sighting, Signature, memory
from diagtools.rules.launch_flags import graphs_are_off, graphs_off, smaller_graphs

# Matches: Capturing CUDA graphs (decode, FULL)
_BEGAN = Signature(
    "capture-began",
    ("Capturing CUDA graph", "Capturing cudagraphs", "Capturing the model", "Capturing batches", "graph begin"),
    r"^(?:Capturing (?:CUDA graph|cudagraphs|the model for|batches)|Capture [\w ]{1,40}graph begin)",
)
_ENDED = Signature(
    "capture-ended",
    ("Graph capturing finished", "graph end"),
    r"^(?:Graph capturing finished|Capture [\w ]{1,40}graph end)",
)
# Matches: CUDA out of memory occurred when warming up sampler with 1024 dummy requests.
_WARM_UP = r"warming up (?:sampler|pooler)[^.]{0,60}? with (?P<requests>\d{1,7}) dummy requests"
_WRAPPER = r"Capture [\w -]{1,40} failed: .{0,80}out of memory"
_SAMPLER_RUNS = {"_dummy_sampler_run", "_dummy_pooler_run", "_dummy_pooler_run_task"}
_CAPTURES = {
    *("capture_model", "_capture_cudagraphs", "profile_cudagraph_memory", "capture_begin", "capture_end"),
    *("compile_or_warm_up_model", "_warm_up_model"),
    *("init_cuda_graphs", "init_device_graphs", "capture_cuda_graphs", "capture_one_batch_size", "capture_one_shape"),
}
_BEFORE_KV_CACHE = {"profile_run", "determine_available_memory"}


def assess(report: Report) -> Assessment | None:
    seen = memory.out_of_memory(report)
    if seen is None:
        return None
    frames = memory.failing_frames(report, seen)
    functions = {frame.function for frame in frames}
    messages = "\n".join([seen.match.string, *(error.headline for error in report.errors if error.role == "follow-on")])
    warm_up = re.search(_WARM_UP, messages)
    in_sampler = bool(warm_up or functions & _SAMPLER_RUNS)
    if not (in_sampler or re.search(_WRAPPER, messages) or _in_capture(report, seen, frames)):
        return None
    figures = memory.read_figures(seen)
    advice, cautions = memory.advice_from_figures(report, figures)
    requests = int(warm_up["requests"]) if warm_up else report.setting("max_num_seqs").number
    if in_sampler:
        fewer = f" from {requests} to {requests // 2} or less" if requests and requests > 1 else ""
        advice.append(f"Lower `--max-num-seqs`{fewer}: the warm-up holds that many rows of logits, several times over.")
    fraction = None
    if not functions & _BEFORE_KV_CACHE and figures.shortage != "capped":
        sentence, fraction = memory.lower_the_fraction(report, figures)
        advice.append(sentence)
    if not in_sampler and graphs_are_off(report):
        advice.append("CUDA graphs are off, so this is the warm-up itself: make the largest batch smaller.")
    elif not in_sampler:
        smaller, off = smaller_graphs(report), graphs_off(report)
        advice.append(f"Capture smaller graphs with {smaller}. If that fails, turn them off with {off}.")
    return Assessment(
        seen=seen,
        details=memory.explain(figures),
        advice=advice,
        cautions=cautions,
        is_symptom=not figures.show_the_cause,
        values={**figures.values, "phase": "sampler" if in_sampler else "capture", "suggested_fraction": fraction},
    )


def _in_capture(report: Report, seen: Sighting, frames: list[Frame]) -> bool:
    if any(f.function in _CAPTURES or (f.function == "capture" and "graph_runner" in f.file) for f in frames):
        return True
    if frames:
        return False
    # With no traceback, use the log: capture had begun in this run, and had not ended.
    source = seen.error or seen.quote
    place = source.place if source else None
    marks = [
        quote
        for quote in (*report.quoted(_BEGAN.name), *report.quoted(_ENDED.name))
        if place and quote.place.source == place.source and quote.place.line <= place.line
    ]
    last = max(marks, key=lambda quote: quote.place.line, default=None)
    return last is not None and last.signature == _BEGAN.name and not last.survived


FAILURE = Failure(
    id="oom-capture-warmup",
    title="GPU memory runs out in CUDA graph capture or warm-up",
    cause="At start-up the engine runs its largest batches once and captures graphs of them, in the memory that "
    "the weights and the KV cache leave. Too little was left.",
    links=(
        "https://github.com/sgl-project/sglang/issues/5285",
        "https://github.com/vllm-project/vllm/issues/15598",
        "https://github.com/vllm-project/vllm/issues/57475",
    ),
    assess=assess,
    signatures=(memory.OUT_OF_MEMORY, _BEGAN, _ENDED),
    supersedes=("cuda-oom",),
    version_note="If the same launch fits on another release, suspect a bug in the engine.",
    gpu_scenario=GpuScenario(
        "vllm",
        "0.11.0",
        broken_with={"max_num_seqs": 1024},
        fixed_with={"max_num_seqs": 128},
        free_mib=3072,
        oldest_gpu=(8, 0),
        contrast="workaround",
    ),
)
