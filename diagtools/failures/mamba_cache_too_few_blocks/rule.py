from diagtools.rules import Assessment, Failure, Report, Scenario, Signature, sight
from diagtools.rules.memory import memory_share

# Matches: max_num_seqs (1024) exceeds available Mamba cache blocks (212).
_REFUSAL = Signature(
    "mamba-cache-too-few-blocks",
    ("exceeds available Mamba cache",),
    r"max_num_seqs \((?P<sequences>\d{1,9})\) exceeds available Mamba cache blocks \((?P<blocks>\d{1,9})\)",
)
_HIGHEST_SAFE_SHARE = 0.95


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _REFUSAL)
    if seen is None:
        return None
    sequences, blocks = int(seen.match["sequences"]), int(seen.match["blocks"])
    more_blocks = "more GPUs or smaller weights"
    if (memory_share(report) or 0) < _HIGHEST_SAFE_SHARE:
        more_blocks = f"a higher `--gpu-memory-utilization`, {more_blocks}"
    advice = [f"Pass `--max-num-seqs {blocks}` or less."] if blocks else []
    advice.append(f"To serve {sequences} sequences at once, give the cache more memory: {more_blocks}.")
    return Assessment(
        seen=seen,
        details=[f"The cache has {blocks} blocks for {sequences} sequences."],
        advice=advice,
        cautions=["Smaller CUDA graphs do not help: the check compares the blocks with `max_num_seqs`."],
        values={"max_num_seqs": sequences, "blocks": blocks},
    )


FAILURE = Failure(
    id="mamba-cache-too-few-blocks",
    title="The Mamba cache has fewer blocks than the sequences that may run at once",
    cause="A hybrid model needs a cache block for each sequence that it decodes, and fewer blocks fit in memory "
    "than `max_num_seqs` asks for.",
    links=("https://github.com/vllm-project/vllm/pull/38270",),
    assess=assess,
    signatures=(_REFUSAL,),
    engines=("vllm",),
    any_platform=True,
    version_note="vLLM makes this check on purpose from 0.20.0 on, so an upgrade does not help.",
    scenario=Scenario(
        "vllm", "0.20.0", broken_with={"max_num_seqs": 256}, fixed_with={"max_num_seqs": 100}, contrast="workaround"
    ),
)
