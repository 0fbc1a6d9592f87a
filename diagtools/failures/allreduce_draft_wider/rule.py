import re

from diagtools.rules import Affected, Assessment, Condition, Error, Fact, Failure, Report, Scenario, error_matching
from diagtools.rules.collectives import (
    caller_of,
    fusion_off,
    is_always_fused,
    may_force_one_shot,
    mnnvl_too_small_error,
)
from diagtools.rules.launch_flags import speculation_in

_VLLM = Affected("vllm", first="0.17.0", fixed="0.29.0")
_WIDER = "The batch is wider than the workspace"
# Matches: token_num (8192) * hidden_dim (2560) exceeds workspace max_token_num (8192) * hidden_dim (2048)
_WIDTHS = re.compile(
    r"hidden_dim \((\d{1,6})\)\s+exceeds\s+workspace\s+max_token_num \(\d{1,9}\) \* hidden_dim \((\d{1,6})\)"
)


def assess(report: Report) -> Assessment | None:
    if error := error_matching(report, "Workspace validation failed"):
        return _assess_trtllm(report, error)
    if error := mnnvl_too_small_error(report):
        return _assess_mnnvl(report, error)
    return None


def _assess_trtllm(report: Report, error: Error) -> Assessment | None:
    widths = _WIDTHS.search(error.text)
    if widths is None or caller_of(error) in ("communicator", "layer"):
        return None  # the fix is in the pass, which does not size the workspace for those callers
    batch, workspace = int(widths[1]), int(widths[2])
    speculation = speculation_in(report.settings)
    if batch <= workspace or (speculation is None and report.shows_launch):
        return None
    return Assessment(
        error=error,
        conditions=[
            Condition(_WIDER, True, f"{batch} against {workspace}", "reported", error.place),
            _speculates(speculation),
        ],
        advice=_advice(report),
        values={"batch_hidden_size": batch, "workspace_hidden_size": workspace},
    )


def _assess_mnnvl(report: Report, error: Error) -> Assessment | None:
    """This message gives no widths and has other causes, so it counts only where they are ruled out."""
    speculation = speculation_in(report.settings)
    if speculation is None or caller_of(error) != "graph" or may_force_one_shot(report):
        return None
    if not _VLLM.may_include(report.system.package("vllm").value):
        return None
    wider = Condition(_WIDER, None, note="compare `hidden_size` in the two models' configurations")
    return Assessment(error=error, conditions=[wider, _speculates(speculation)], advice=_advice(report))


def _speculates(speculation: Fact | None) -> Condition:
    question = "Speculative decoding is on"
    if speculation is None:
        return Condition(question, None)
    return Condition(question, True, "yes", speculation.origin, speculation.place)


def _advice(report: Report) -> list[str]:
    advice = ["Upgrade to vLLM 0.29.0 or later, which sizes the workspace for the wider model."]
    if not is_always_fused(report):
        advice.append(f"To stay on this build, turn the fusion off: {fusion_off(report)}.")
    return [*advice, "Or use a draft model whose `hidden_size` is no larger than the target's."]


FAILURE = Failure(
    id="allreduce-draft-wider",
    title="A draft model is wider than the fused all-reduce's workspace",
    cause="The target and the draft model share one FlashInfer workspace, which is sized for the target's hidden "
    "size alone. A full batch of a wider draft does not fit.",
    affected=(_VLLM,),
    links=("https://github.com/vllm-project/vllm/issues/52023", "https://github.com/vllm-project/vllm/pull/52193"),
    assess=assess,
    engines=("vllm",),
    depends_on=("model", "speculative_config.model"),
    scenario=Scenario(
        "vllm", broken="0.28.0", fixed="0.29.0", companions={"flashinfer-python": "0.6.16.post3"}, contrast="release"
    ),
)
