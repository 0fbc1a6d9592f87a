"""Load a small model's own checkpoint with vLLM's loader, saved plainly or from under `torch.compile`."""

from __future__ import annotations

from typing import Any

import torch

from diagtools.rules import Observation, Sandbox


class TinyModel(torch.nn.Module):
    """A model of two layers, for vLLM's loader to fill."""

    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens = torch.nn.Embedding(8, 4)
        self.lm_head = torch.nn.Linear(4, 8, bias=False)


def run(sandbox: Sandbox, saved: str) -> Observation:
    def copy(parameter: Any, weight: Any) -> None:
        parameter.data.copy_(weight)

    sandbox.stand_in(
        "the model, which has two layers; the copy of one tensor; the checkpoint, whose names we prefix as "
        "`torch.compile` does",
        default_weight_loader=copy,
    )
    prefix = "_orig_mod." if saved == "compiled" else ""
    trained, served = TinyModel(), TinyModel()
    checkpoint = trained.state_dict(prefix=prefix)
    observed = {"names": list(checkpoint)}
    try:
        loaded = (
            sandbox.load("vllm.model_executor.models.utils").AutoWeightsLoader(served).load_weights(checkpoint.items())
        )
    except ValueError as error:
        if "There is no module or parameter named" not in str(error):
            raise
        return Observation(f"the loader had no place for `{next(iter(checkpoint))}`", "reported-error", observed, error)
    if not all(map(torch.equal, trained.parameters(), served.parameters())):
        raise AssertionError("the loader raised nothing, but the weights differ")
    return Observation(f"the loader filled {len(loaded)} weights, and they equal the checkpoint's", None, observed)
