"""Runs in a child that has only torch. The released code must raise the error, never this file."""

from diagtools.rules import Observation, Sandbox

HEADS = 28


def run(sandbox: Sandbox, ranks: int) -> Observation:
    utils = sandbox.load("vllm.distributed.utils")
    try:
        each = utils.divide(HEADS, ranks)
    except AssertionError as error:
        if "is not divisible by" not in str(error):
            raise
        return Observation(f"vLLM could not share {HEADS} heads among {ranks} GPUs", "reported-error", error=error)
    return Observation(f"each of {ranks} GPUs got {each} heads")
