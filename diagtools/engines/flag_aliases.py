"""The other names of flags, which the generated tables lack because no field has them.

They are short forms, second names, names that are kept for a while after a change, and flags of the command itself.
"""

from __future__ import annotations

from packaging.version import Version

SHORT_FLAGS = {
    "-tp": "tensor_parallel_size",
    "-dp": "data_parallel_size",
    "-pp": "pipeline_parallel_size",
    "-dcp": "decode_context_parallel_size",
    "-pcp": "prefill_context_parallel_size",
    "-dpl": "data_parallel_size_local",
    "-dpa": "data_parallel_address",
    "-dpb": "data_parallel_backend",
    "-dpe": "data_parallel_external_lb",
    "-dph": "data_parallel_hybrid_lb",
    "-dpm": "data_parallel_multi_port_external_lb",
    "-dpn": "data_parallel_rank",
    "-dpp": "data_parallel_rpc_port",
    "-dpr": "data_parallel_start_rank",
    "-asc": "api_server_count",
    "-sc": "speculative_config",
    "-r": "node_rank",
    "-ep": "enable_expert_parallel",
    "-q": "quantization",
    "-n": "nnodes",
    "-cc": "compilation_config",
    "-ac": "attention_config",
    "-O": "compilation_config",
}
_SYNONYMS = {
    # Starts of flags that people use, and that fit several flags in some release.
    "tensor_parallel": "tensor_parallel_size",
    "data_parallel": "data_parallel_size",
    "pipeline_parallel": "pipeline_parallel_size",
    "model_tag": "model",
    # SGLang's names for the same.
    "tp": "tensor_parallel_size",
    "tp_size": "tensor_parallel_size",
    "dp": "data_parallel_size",
    "dp_size": "data_parallel_size",
    "pp": "pipeline_parallel_size",
    "pp_size": "pipeline_parallel_size",
    "model_path": "model",
    "attention_config.backend": "attention_backend",
}
# The list was compared with every parser from these releases on. Older tables also lack the server's own flags.
COMPLETE_FROM = {"vllm": Version("0.10.0"), "sglang": Version("0.4.9")}
# By the last release that takes them, or None if the newest does. Before they came, they pass unremarked.
_ALIASES: dict[str, dict[str | None, str]] = {
    "vllm": {
        None: """
            api_server_count config device_memory_utilization grpc headless headless_client_handshake_address help
        """,
        "0.9.2": "expand_tools_even_if_tool_choice_none prompt_adapters",
        "0.16.0": "disable_log_requests",
    },
    "sglang": {
        None: """
            attention_context_parallel_size attention_data_parallel_size config context_bucket
            decode_context_parallel_size dp dp_size dry_run elastic_ep_join_mode elastic_ep_join_rank_offset
            enable_hicache enable_rocm_allreduce_fusion ep expert_parallel_size fp4_gemm_backend fp8_gemm_backend help
            hierarchical_sparse_attention_extra_config kda_dwdp_size lora_eviction_policy max_loaded_loras
            max_loras_per_batch model_path model_type moe_data_parallel_size nccl_init_addr pp pp_size
            speculative_draft_model tp tp_size
        """,
        "0.4.9.post3": "disable_overlap_cg_plan",
        "0.5.4": """
            enable_deepep_moe enable_ep_moe enable_flashinfer_cutedsl_moe enable_flashinfer_cutlass_moe
            enable_flashinfer_mxfp4_moe enable_flashinfer_trtllm_moe enable_triton_kernel_moe
        """,
        "0.5.13.post1": "enable_piecewise_cuda_graph hybrid_kvcache_ratio",
        "0.5.19": """
            collect_tokens_histogram cuda_graph_bs cuda_graph_max_bs disable_piecewise_cuda_graph
            enable_breakable_cuda_graph enable_expert_distribution_metrics enable_gdn_replayssm_spec
            enable_nsa_prefill_context_parallel enforce_piecewise_cuda_graph mamba_scheduler_strategy
            nsa_decode_backend nsa_prefill_backend nsa_prefill_cp_mode piecewise_cuda_graph_compiler
            piecewise_cuda_graph_max_tokens piecewise_cuda_graph_tokens prefill_round_robin_balance
            speculative_dflash_draft_window_size stream_output
        """,
        "0.5.23": "grpc_http_sidecar_port monokernel_backend",
    },
}


def common_name(name: str) -> str:
    """Return our one name for an option that has several, such as `tensor_parallel_size` for `tp_size`."""
    return _SYNONYMS.get(name, name)


def aliases(engine: str, release: Version | None) -> set[str]:
    """Return the names that a release may take besides its fields. With no release, those that any does."""
    by_last = _ALIASES.get(engine, {})
    lists = (names for last, names in by_last.items() if not (last and release and release > Version(last)))
    return {name for names in lists for name in names.split()}
