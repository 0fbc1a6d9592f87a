"""Run vLLM's allocator on a made-up hybrid model, to see what its KV block is rounded up to."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from diagtools.engines.decision_table import Tree
from diagtools.harness.sandbox import Sandbox
from scripts.probes import attention
from scripts.probes.grid import GPUS, NO_YES, ONE_OR_MORE, tree
from scripts.probes.machine import set_variable

# The model's state is as large as this many tokens, and one more. So the block is this plus the alignment.
_TOKENS = 1024


def ask(sandbox: Sandbox) -> dict[str, Tree]:
    """Return this release's answers on the block of a hybrid model."""
    vllm = _Allocator(sandbox)
    return {
        "hybrid_block alignment": tree(
            vllm.alignment,
            chosen=attention.TRACED,
            gpu=GPUS,
            caching=NO_YES,
            invariant=NO_YES,
            dcp=ONE_OR_MORE,
            cache=attention.CACHES,
        ),
        "hybrid_block is a multiple of the block asked for": tree(lambda: vllm.alignment(asked=256) == 256),
        "hybrid_block follows the state's checkpoints": tree(vllm.follows_checkpoints, caching=NO_YES),
    }


class _Allocator:
    def __init__(self, sandbox: Sandbox) -> None:
        self._asked_for_checkpoints = False
        values_per_token = 2 * attention.KV_HEADS * attention.HYBRID_HEAD_SIZE  # a key and a value
        model = SimpleNamespace(
            get_mamba_state_shape_from_config=lambda config: [((_TOKENS + 1) * values_per_token,)],
            get_mamba_state_dtype_from_config=lambda config: [attention.dtype_of(config.cache_config.cache_dtype)],
        )
        sandbox.stand_in(
            "the model",
            ModelRegistry=SimpleNamespace(resolve_model_cls=lambda *arguments, **options: (model, None)),
            get_mamba_prefill_checkpoint_alignment=self._checkpoint_alignment,
            get_dtype_size=lambda dtype: dtype.itemsize,
            STR_DTYPE_TO_TORCH_DTYPE={cache: attention.dtype_of(cache) for cache in attention.CACHES},
            mamba_state_alignment=lambda config: 1,
        )
        self._vllm = attention.Release(sandbox)
        self._rules = sandbox.load("vllm.model_executor.models.config").HybridAttentionMambaModelConfig
        self._platform = sandbox.load("vllm.platforms.interface").Platform

    def alignment(
        self, chosen: str = "FLASHINFER", gpu: Any = (9, 0), caching: bool = False, asked: int = 16, **settings: Any
    ) -> int:
        self._vllm.set_up(gpu, is_hybrid=True, **settings)
        config, backend = self._vllm.config, self._vllm.backend(chosen)
        # Where FlashInfer changes the block, it is the default.
        config.attention_config.backend = None if chosen == "FLASHINFER" else chosen
        set_variable("VLLM_ATTENTION_BACKEND", config.attention_config.backend)
        config.scheduler_config.enable_chunked_prefill = True
        vars(config.cache_config).update(
            block_size=asked,
            enable_prefix_caching=caching,
            mamba_cache_mode="none",
        )
        self._rules.verify_and_update_config(config)
        # Later releases settle the block once the backend is known.
        if align := getattr(self._platform, "_align_hybrid_block_size", None):
            self._platform._find_non_ssm_backends = lambda config: [backend]  # noqa: SLF001
            align(config, backend)
        assert config.cache_config.block_size > _TOKENS, "the block no longer holds the state"
        return int(config.cache_config.block_size - _TOKENS)

    def follows_checkpoints(self, caching: bool) -> bool:
        self._asked_for_checkpoints = False
        self.alignment(caching=caching)
        return self._asked_for_checkpoints

    def _checkpoint_alignment(self, config: Any) -> int:
        self._asked_for_checkpoints = True
        return 1
