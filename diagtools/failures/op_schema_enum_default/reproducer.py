"""Import the vLLM module that registers the FlashInfer TRTLLM MoE ops with torch."""

from __future__ import annotations

import enum
import platform
import re
import sys

import torch

from diagtools.rules import NotApplicableError, Observation, Sandbox

OP = "flashinfer_fused_moe_blockscale_fp8"
FUSED_MOE = "vllm.model_executor.layers.fused_moe"


def run(sandbox: Sandbox) -> Observation:
    home = sandbox.find(f"def {OP}(", "vllm/model_executor/layers/fused_moe/flashinfer_trtllm_moe")
    if home is None:
        raise NotApplicableError(f"this build has no flashinfer_trtllm_moe module that defines {OP}")
    emulated = sys.version_info[:2] != (3, 10)
    if emulated:
        _emulate_python_310(sandbox)
    sandbox.stand_in("the platform, a CPU", current_platform=sandbox.settings("platform", dispatch_key="CPU"))
    registrar = sandbox.find("def direct_register_custom_op(", "vllm/utils/")
    sandbox.allow(f"{FUSED_MOE}.config", registrar or "vllm.utils")

    python = "emulated Python 3.10" if emulated else f"real Python {platform.python_version()}"
    observed = {"python": platform.python_version(), "emulated_python_3_10": emulated}
    try:
        sandbox.load(home)
    except RuntimeError as error:
        if "invalid numeric default value" not in str(error) or "=RoutingMethodType." not in str(error):
            raise
        summary = f"on {python}, torch rejected the enum's name as the op's default"
        written = re.findall(r"=(RoutingMethodType\.\w+)", str(error))[0]
        return Observation(summary, "reported-error", {**observed, "default": written}, error)
    schema = getattr(torch.ops.vllm, OP).default._schema
    default = next((a.default_value for a in schema.arguments if a.name == "routing_method_type"), None)
    detail = "" if default is None else f" with `routing_method_type={default}`"
    return Observation(
        f"on {python}, the op registered{detail}", None, {**observed, "default": default, "registered": True}
    )


def _emulate_python_310(sandbox: Sandbox) -> None:
    # On 3.10 str() gives the member's name, while format() already gave the number.
    for name, method in (
        ("__str__", enum.Enum.__str__),
        ("__format__", lambda member, spec: format(int(member), spec)),
    ):
        setattr(enum.IntEnum, name, method)
    sandbox.stand_in(
        f"Python 3.10's `str()` of an `IntEnum`, emulated on Python {platform.python_version()}, "
        "which by itself does not have this failure"
    )
