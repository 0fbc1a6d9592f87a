"""Size Qwen3-Next's KV cache on a B200, and see which page the attention kernel is handed."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch

from diagtools.facts.hybrid_layout import PAGE_LIMIT
from diagtools.facts.model_shapes import QWEN3_NEXT as MODEL
from diagtools.rules import NotApplicableError, Observation, Sandbox, call_with_known

PROMPT_TOKENS = 15
CPU = torch.device("cpu")
HELPERS = (
    "vllm.envs",
    "vllm.utils.math_utils",
    "vllm.utils.flashinfer",
    "vllm.attention.backends.abstract",
    "vllm.v1.attention.backend",
    "vllm.model_executor.layers.mamba.mamba_utils",
)


def choose_page(sandbox: Sandbox) -> dict[str, Any]:
    """Return the block and the page that this vLLM hands to the kernel."""
    model_home = sandbox.find("class Qwen3NextForCausalLM(", "vllm/model_executor/models/qwen3_next")
    if model_home is None:
        raise NotApplicableError("this build has no Qwen3-Next model")
    config = _stand_in_for_machine_and_model(sandbox, model_home)
    sandbox.allow(*HELPERS)
    specs = sandbox.load("vllm.v1.kv_cache_interface")
    flashinfer_utils = sandbox.load("vllm.utils.flashinfer")
    flashinfer_utils.has_nvidia_artifactory = lambda: True
    sandbox.stand_in("the check that NVIDIA's kernel server answers, which would go to the network")
    backend = sandbox.load("vllm.v1.attention.backends.flashinfer").FlashInferBackend

    block = _allocator_block(sandbox, config, backend)
    spec = call_with_known(
        getattr(specs, "FullAttentionSpec", specs.AttentionSpec),
        block_size=block,
        num_kv_heads=MODEL.kv_heads,
        head_size=MODEL.head_dim,
        dtype=torch.bfloat16,
        use_mla=False,
    )
    page = _kernel_page(sandbox, config, backend, spec)
    trtllm = bool(_prompt_takes_trtllm(flashinfer_utils))
    return {"block_size": block, "kernel_page_size": page, "pages_per_block": block // page, "trtllm": trtllm}


def run(sandbox: Sandbox) -> Observation:
    observed = choose_page(sandbox)
    block, page, trtllm = observed["block_size"], observed["kernel_page_size"], observed["trtllm"]
    if trtllm and page > PAGE_LIMIT:
        summary = (
            f"vLLM chose TRTLLM attention with a page of {page} tokens, over the kernel's limit of "
            f"{PAGE_LIMIT}; the kernel's own check needs Blackwell and was not run"
        )
        return Observation(summary, "precondition", observed)
    if page == block:
        # Neither the failure nor its fix: more likely a stand-in that no longer fits this build.
        raise AssertionError(f"the block of {block} tokens was not split, and TRTLLM chosen is {trtllm}")
    summary = f"the block of {block} tokens reaches the kernel as {block // page} pages of {page}; no kernel was run"
    return Observation(summary, None, observed)


def _allocator_block(sandbox: Sandbox, config: Any, backend: Any) -> int:
    if home := sandbox.find("def _align_hybrid_block_size(", "vllm/platforms/interface"):
        platform = sandbox.load(home).Platform
        platform._find_non_ssm_backends = lambda config: [backend]
        platform._align_hybrid_block_size(config, backend)
    else:
        rules = sandbox.load("vllm.model_executor.models.config")
        rules.MambaModelConfig.verify_and_update_config = lambda config: None
        sandbox.stand_in("`MambaModelConfig`, the step before, which sets caching and graph options")
        rules.HybridAttentionMambaModelConfig.verify_and_update_config(config)
    return int(config.cache_config.block_size)


def _kernel_page(sandbox: Sandbox, config: Any, backend: Any, spec: Any) -> int:
    home = sandbox.find("def select_common_block_size(", "vllm/v1/worker/")
    if home is None:
        # With no step that splits it, the runner hands the allocator's spec straight to the builder.
        sandbox.stand_in("the model runner, which builds the attention metadata from the allocator's spec")
        return int(_metadata_builder(sandbox, config, backend, spec).page_size)
    module = sandbox.load(home)
    select = vars(module).get("select_common_block_size") or module.GPUModelRunner.select_common_block_size
    sandbox.stand_in("the model runner, which asks `select_common_block_size` for the kernel's page")
    groups = [SimpleNamespace(backend=backend)]
    return int(call_with_known(select, kv_manager_block_size=spec.block_size, attn_groups=groups, backends=[backend]))


def _metadata_builder(sandbox: Sandbox, config: Any, backend: Any, spec: Any) -> Any:
    def keep(builder: Any, kv_cache_spec: Any, layers: Any, vllm_config: Any, device: Any) -> None:
        vars(builder).update(kv_cache_spec=kv_cache_spec, vllm_config=vllm_config, device=device)

    builder = backend.get_builder_cls()
    base = builder.__mro__[1]
    base.__init__ = keep
    base._init_reorder_batch_threshold = lambda *args, **options: None
    setattr(torch.Tensor, "numpy", lambda tensor: None)  # noqa: B010  (numpy may be absent)
    sandbox.stand_in("the metadata builder's base class and its NumPy views")
    return builder(spec, ["attention"], config, CPU)


def _prompt_takes_trtllm(flashinfer_utils: Any) -> Any:
    return call_with_known(
        flashinfer_utils.use_trtllm_attention,
        num_qo_heads=MODEL.query_heads,
        num_kv_heads=MODEL.kv_heads,
        num_tokens=PROMPT_TOKENS,
        max_seq_len=PROMPT_TOKENS,
        dcp_world_size=1,
        kv_cache_dtype="auto",
        q_dtype=torch.bfloat16,
        is_prefill=True,
    )


def _stand_in_for_machine_and_model(sandbox: Sandbox, model_home: str) -> Any:
    shape = SimpleNamespace(
        linear_num_key_heads=MODEL.linear_key_heads,
        linear_num_value_heads=MODEL.linear_value_heads,
        linear_key_head_dim=MODEL.linear_head_dim,
        linear_value_head_dim=MODEL.linear_head_dim,
        linear_conv_kernel_dim=MODEL.conv_kernel,
    )
    config = sandbox.settings(
        "vllm_config",
        speculative_config=None,
        parallel_config=sandbox.settings("parallel_config", tensor_parallel_size=1),
        scheduler_config=sandbox.settings("scheduler_config", max_num_seqs=1),
        cache_config=sandbox.settings(
            "cache_config",
            block_size=16,
            cache_dtype="auto",
            mamba_cache_dtype="auto",
            mamba_ssm_cache_dtype="auto",
            mamba_cache_mode="none",
            mamba_block_size=None,
            mamba_page_size_padded=None,
            enable_prefix_caching=False,
        ),
        model_config=sandbox.settings(
            "model_config",
            dtype=torch.bfloat16,
            max_model_len=4096,
            use_mla=False,
            hf_config=shape,
            hf_text_config=shape,
            get_head_size=lambda: MODEL.head_dim,
            get_num_kv_heads=lambda parallel: MODEL.kv_heads,
            get_num_attention_heads=lambda parallel: MODEL.query_heads,
        ),
    )
    sandbox.stand_in(
        f"the configuration and model registry: {MODEL.name}'s shape in bfloat16, TP 1, no prefix caching",
        get_current_vllm_config_or_none=lambda: config,
        ModelRegistry=SimpleNamespace(
            resolve_model_cls=lambda *args, **options: (sandbox.load(model_home).Qwen3NextForCausalLM, None)
        ),
    )
    sandbox.stand_in(
        "vLLM's helpers for integer division, dtype sizes and pinned memory",
        is_pin_memory_available=lambda: False,
        divide=lambda whole, parts: whole // parts,
        cdiv=lambda whole, parts: -(-whole // parts),
        get_dtype_size=lambda dtype: dtype.itemsize,
        get_kv_cache_torch_dtype=lambda cache_dtype, model_dtype: model_dtype,
    )
    sandbox.stand_in(
        "the GPU as vLLM sees it: compute capability 10.0 (B200)",
        current_platform=sandbox.settings(
            "current_platform",
            is_cuda=lambda: True,
            is_device_capability=lambda wanted: wanted == 100,
            is_device_capability_family=lambda wanted: wanted // 10 == 10,
            has_device_capability=lambda wanted: wanted <= 100,
            fp8_dtype=lambda: torch.float8_e4m3fn,
        ),
    )
    return config
