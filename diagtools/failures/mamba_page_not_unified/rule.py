"""A hybrid model's Mamba page cannot be made as large as the draft model's attention page."""

from diagtools.rules import Affected, Assessment, Failure, LaunchScenario, Report, raised_in
from diagtools.rules.launch_flags import speculation_in

_DRAFT = '{"method": "dflash", "model": "dflash-draft", "num_speculative_tokens": 4}'


def assess(report: Report) -> Assessment | None:
    """Know the bare assert by its place. It has no message."""
    error = report.root_error
    if error is None or error.type != "AssertionError":
        return None
    if not raised_in(error, "unify_kv_cache_spec_page_size", "new_spec.page_size_bytes == max_page_size"):
        return None
    advice = ["Upgrade to vLLM 0.26.0 or later."]
    if speculation_in(report.settings):
        advice.append("Until then, start without `--speculative-config`: the draft model has the larger page.")
    return Assessment(error=error, advice=advice)


FAILURE = Failure(
    id="mamba-page-not-unified",
    title="A hybrid model's Mamba page cannot be enlarged to its draft model's",
    cause="All layers of the KV cache need pages of one size. vLLM enlarged a smaller page by giving it more tokens, "
    "but a Mamba layer's page has one state however many tokens it stands for.",
    links=("https://github.com/vllm-project/vllm/issues/43626", "https://github.com/vllm-project/vllm/pull/45207"),
    assess=assess,
    affected=(Affected("vllm", "0.12.0", "0.26.0"),),
    engines=("vllm",),
    any_platform=True,
    launch_scenario=LaunchScenario(
        "vllm",
        broken="0.25.1",
        fixed="0.26.0",
        command=f"vllm serve hybrid --speculative-config '{_DRAFT}'",
        contrast="release",
    ),
)
