"""The size of the weights on one rank."""

from __future__ import annotations

import gc

import torch

from diagtools.harness.simulation import ledger, tensors


class WeightMeter:
    """Post-load processing may repack the weights and keep them outside the parameters, so it is measured by memory."""

    def __init__(self) -> None:
        self._weights = self._others = 0

    def built(self, model: torch.nn.Module) -> None:
        """Count a model that has just been built. A draft model adds to its target."""
        gc.collect()
        self._weights += tensors.parameter_bytes(model)
        self._others = tensors.bytes_on_gpu() - self._weights
        ledger.tell(weight_bytes=self._weights)

    def loaded(self) -> None:
        """Count again, now that the weights have their final form."""
        gc.collect()
        if self._weights:
            self._weights = tensors.bytes_on_gpu() - self._others
            ledger.tell(weight_bytes=self._weights)


METER = WeightMeter()
