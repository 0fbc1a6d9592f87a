"""One of FlashInfer's smallest kernels, for the scenarios in which only building and launching matter."""

from __future__ import annotations

import importlib

import torch

STAND_IN = "the engine's kernels: we call FlashInfer's `packbits`, which is quick to build"


def build_and_launch() -> None:
    """Build and run FlashInfer's `packbits`, and raise if its answer is wrong."""
    bits = torch.tensor([1, 0, 1, 1, 0, 0, 1, 1], dtype=torch.bool, device="cuda")
    packed = importlib.import_module("flashinfer").packbits(bits).tolist()
    if packed != [0b10110011]:
        raise AssertionError(f"packbits gave {packed}")
