import re

from diagtools.rules import (
    Assessment,
    Condition,
    Error,
    Failure,
    LaunchScenario,
    Report,
    Sighting,
    Signature,
    code,
    sight,
)
from diagtools.rules.releases import SERVERS

_NAME = r"[\w.]{1,200}"
# Matches: There is no module or parameter named '_orig_mod' in LlamaForCausalLM
_BY_LOADER = Signature(
    "weight-name",
    ("There is no module or parameter named", "weights were not initialized from", "Attempted to load nested weight"),
    r"(?:There is no module or parameter named|Attempted to load nested weight) "
    rf"'(?P<name>{_NAME})'"  # only the checkpoint has it
    r"|Following weights were not initialized from checkpoint: "
    rf"[{{\[]'(?P<absent>{_NAME})'",  # only the model has it; the first of a set or a list
)
# Looked for in errors alone: SGLang logs the second for weights that it skips, and goes on.
# Matches: KeyError: 'layers.0.mlp.down_proj.weight_scale'
_BY_LOOKUP = Signature(
    "weight-key",
    ("KeyError", "not found in params_dict"),
    rf"KeyError: ?\"?'(?P<name>{_NAME})'"  # a plain lookup
    rf"|Error: (?:Weight|Parameter) (?P<unknown>{_NAME}) not found in params_dict",
)
# How the name of a quantised layer's tensor ends.
# Matches: layers.0.mlp.down_proj.weight_scale_inv
_QUANTISED = (
    r"(?:_scale(?:_inv|_2)?"
    r"|\.scales|qweight|qzeros|g_idx"  # GPTQ and AWQ
    r"|weight_(?:packed|shape|zero_point|format)"
    r"|absmax|SCB|quant_(?:map|state[\w.]{0,40})"  # bitsandbytes
    r")$"
)
_WEIGHT = rf"[._](?:weight|bias)$|{_QUANTISED}"
_LOADER = r"load_?\w{0,30}weight|weight\w{0,30}_load"
# Each kind of name, with its pattern and its advice. The first that matches is used.
_KINDS = (
    (
        "adapter",
        r"lora_[AB]|base_layer|^base_model\b",
        "The name is a LoRA adapter's. Merge the adapter into its base model first, or serve the base model and "
        "pass the adapter separately.",
    ),
    (
        "wrapper",
        r"^(?:_orig_mod|module|_fsdp_wrapped_module)\b",
        "The name starts with a wrapper's prefix, from `torch.compile` or distributed training. Save the unwrapped "
        "model again.",
    ),
    (
        "quantisation",
        _QUANTISED,
        "The name is a quantised layer's. Check that `quantization_config` in `config.json` describes this "
        "checkpoint, its list of skipped layers included, and that no `--quantization` overrides it.",
    ),
    (
        "architecture",
        # Matches: visual.blocks.0.attn.qkv.weight
        r"(?:^|\.)"  # a whole part of the name
        r"(?:visual|vision_\w{1,30}|audio_\w{1,30}|language_model|multi_modal_projector"  # multimodal
        r"|score|classifier)\b",
        "The name belongs to a multimodal or classifier model. Check that `architectures` in `config.json` names "
        "the class that the weights were saved from.",
    ),
)


def assess(report: Report) -> Assessment | None:
    seen, conditions = sight(report, _BY_LOADER), []
    if seen is None:
        seen = sight(report, _BY_LOOKUP)
        if seen is None or seen.error is None or (loading := _while_loading(report, seen, seen.error)) is None:
            return None
        conditions = [loading]
    name = next(filter(None, seen.match.groups()))
    absent = bool(seen.match.groupdict().get("absent"))
    kind, advice = _kind_and_advice(name)
    frames = seen.frames
    file = next((f.file for f in reversed(frames) if "/models/" in f.file and not f.file.endswith("/utils.py")), None)
    if absent:
        advice.append("Check that every shard named in the checkpoint's index is there and complete.")
    if (report.setting("pipeline_parallel_size").number or 1) > 1:
        advice.append("Try without pipeline parallelism: a loader may look for a layer that another stage holds.")
    if kind is None and report.setting("quantization").value not in (None, "None"):
        advice.append("Check that the checkpoint's `quantization_config` lists every layer that was left unquantised.")
    advice.append(
        "Try the publisher's own checkpoint. If that fails too, suspect the loader, and try the newest release."
    )
    side = "The model expects {}, which is not in the checkpoint" if absent else "The model has no place for {}"
    return Assessment(
        seen=seen,
        conditions=conditions,
        details=[side.format(code(name)) + (f"; its loader is in {code(file)}." if file else ".")],
        values={"weight": name, "kind": kind, "model_file": file},
        advice=advice,
    )


def _kind_and_advice(name: str) -> tuple[str | None, list[str]]:
    for kind, pattern, advice in _KINDS:
        if re.search(pattern, name):
            return kind, [advice]
    return None, []


def _while_loading(report: Report, seen: Sighting, error: Error) -> Condition | None:
    """Return the condition that the error was raised while weights were loaded.

    It is None for any other KeyError: a layer's name in a forward pass, or a key of the configuration.
    """
    question = "It was raised while weights were loaded"
    name = next(filter(None, seen.match.groups()))
    is_weight = bool(re.search(_WEIGHT, name))
    if not error.frames:
        return Condition(question, None, note="there is no traceback") if is_weight and "." in name else None
    last = error.frames[-1]
    looked_up = "params_dict[" in (last.code or "")
    in_loader = any(re.search(_LOADER, frame.function) for frame in error.frames[-2:])
    if not (looked_up or (in_loader and is_weight)):
        return None
    if report.engine is None and not any(frame.package in SERVERS for frame in error.frames):
        return None
    return Condition(question, True, last.function, "reported", error.place)


FAILURE = Failure(
    id="weight-name-mismatch",
    title="The checkpoint's weight names do not fit the model's loader",
    cause="The engine builds the model from `config.json`, then fills it by name from the checkpoint. One side has "
    "a name that the other lacks, through a fault of the checkpoint, its configuration or the loader.",
    links=(
        "https://github.com/vllm-project/vllm/issues/16450",
        "https://github.com/vllm-project/vllm/issues/21176",
        "https://github.com/vllm-project/llm-compressor/issues/959",
    ),
    assess=assess,
    signatures=(_BY_LOADER,),
    any_platform=True,
    depends_on=("model", "quantization", "pipeline_parallel_size"),
    launch_scenario=LaunchScenario(
        "vllm",
        broken="0.26.0",
        command="vllm serve llama-$saved",
        broken_with={"saved": "compiled"},
        fixed_with={"saved": "plain"},
        contrast="demonstration",
    ),
)
