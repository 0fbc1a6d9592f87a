"""The flags that a release takes although it has no field of that name, so that the generated tables lack them.

They are second names, names that are kept for a while after a change, and flags of the command itself.
"""

from __future__ import annotations

from packaging.version import Version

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


def aliases(engine: str, release: Version | None) -> set[str]:
    """Return the names that a release may take besides its fields. With no release, those that any does."""
    lists = (names for last, names in _ALIASES[engine].items() if not (last and release and release > Version(last)))
    return {name for names in lists for name in names.split()}
