"""For the scenarios in which vLLM sizes its CUDA graphs for a small Mamba cache. Run in a child."""

from __future__ import annotations

import re
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

from diagtools.harness.sandbox import Sandbox
from diagtools.upstream.observation import call_with_known

BLOCKS = 100
_GRAPH_SIZES = (1, 2, 4, *range(8, 256, 8), *range(256, 513, 16))  # vLLM's default from 0.11.1 on
_REFUSAL = re.compile(rf"max_num_seqs \(\d+\) exceeds available Mamba cache blocks \({BLOCKS}\)")


def is_refusal(error: ValueError) -> bool:
    """Say whether an error is vLLM's refusal of more sequences than our cache has blocks."""
    return _REFUSAL.match(str(error)) is not None


class GraphSizer:
    """The step in which vLLM settles its CUDA graphs, once it knows the size of the cache."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        sandbox.allow("vllm.v1.attention.backend", "vllm.v1.attention.backends.utils")
        self._spec = type("MambaSpec", (), {})()
        sandbox.stand_in(
            f"the model and its memory: one group of Mamba layers, with {BLOCKS} cache blocks",
            MambaSpec=type(self._spec),
        )
        self._compilation = sandbox.load("vllm.config.compilation")
        sandbox.stand_in(
            "the engine's start-up and capture: graphs of up to 512 tokens in the mode `FULL_AND_PIECEWISE`, "
            "of which we take the largest within `max_num_seqs`",
            CUDAGraphMode=self._compilation.CUDAGraphMode,
        )
        home = sandbox.find("class AttentionCGSupport(", "vllm/v1/attention/")
        self._support = sandbox.load(home or "vllm.v1.attention.backend").AttentionCGSupport.ALWAYS

    def largest_decode_batch(self, max_num_seqs: int) -> int:
        """Run the released step, and return the largest decode batch for which a graph is left."""
        config = object.__new__(self._compilation.CompilationConfig)
        config.cudagraph_mode = self._compilation.CUDAGraphMode.FULL_AND_PIECEWISE
        config.cudagraph_capture_sizes, config.max_cudagraph_capture_size = list(_GRAPH_SIZES), _GRAPH_SIZES[-1]
        cache = SimpleNamespace(num_blocks=BLOCKS, has_mamba_layers=True)
        if hasattr(config, "resolve_cudagraph_mode_and_sizes"):
            mode = config.resolve_cudagraph_mode_and_sizes(
                self._support, None, kv_cache_config=cache, max_num_reqs=max_num_seqs
            )
        else:
            mode = self._settle_in_the_runner(config, cache)
        if mode.decode_mode().name != "FULL":
            raise AssertionError(f"vLLM changed the mode to {mode.name}, in which no decode is captured")
        return int(max(size for size in config.cudagraph_capture_sizes if size <= max_num_seqs))

    def _settle_in_the_runner(self, config: Any, cache: Any) -> Any:
        """Before 0.20.0 the step is the model runner's. Return the mode that it gives to the dispatcher."""
        released = self._sandbox.load("vllm.v1.worker.gpu_model_runner").GPUModelRunner
        dispatcher = MagicMock()
        runner = SimpleNamespace(
            compilation_config=config,
            kv_cache_config=cache,
            cudagraph_dispatcher=dispatcher,
            uniform_decode_query_len=1,
            speculative_config=None,
            _attn_group_iterator=tuple,
        )
        call_with_known(
            getattr(released, "_check_and_update_cudagraph_mode", None) or released.initialize_cudagraph_capture,
            self=runner,
            attention_backends=[set()],
            kv_cache_groups=[SimpleNamespace(kv_cache_spec=self._spec)],
        )
        return dispatcher.initialize_cudagraph_keys.call_args.args[0]
