"""What is particular to SGLang: its entry point, its probe, its copied ranks, and where its stages begin."""

from __future__ import annotations

import inspect
import os
import re
import runpy
import signal
import sys
import time
import types
from collections.abc import Callable
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.adapters import safe_options, sglang_tokens, steady_decoding
from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.machine import kernels, mailbox, ranks
from diagtools.harness.simulation.machine.inert import inert
from diagtools.harness.simulation.observers import loading, sglang_choices
from diagtools.harness.simulation.patching import answer, around, hook
from diagtools.harness.simulation.workload import exchanges, probe, python_script


def follow(job: dict[str, Any]) -> None:
    """Hook the engine, whoever starts it."""
    os.environ.update(SGLANG_HOST_IP="127.0.0.1")
    if any("rust_tree_core" in module for module in job["compiled_modules"]):
        ledger.stand_in("SGLang's radix tree in Python, in place of the one in Rust")
        os.environ.update(SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND="python")
    _stand_in_for_compilers()
    _follow_the_arguments(job)
    _follow_a_scripts_engine(job)
    _follow_the_server(job)
    _follow_the_scheduler()
    _follow_the_loader(job)
    _capture_one_graph()
    sglang_tokens.follow(job["workload"]["say"])
    ranks.keep_groups_off_shared_memory("sglang.srt")


def start(job: dict[str, Any]) -> None:
    """Run `python -m sglang.launch_server`."""
    ledger.enter("arguments")
    sys.argv = ["sglang"]
    runpy.run_module("sglang.launch_server", run_name="__main__")  # upstream's


def _follow_the_arguments(job: dict[str, Any]) -> None:
    @after_import("sglang.srt.server_args")
    def server_args(module: Any) -> None:
        # Only the release's own parser can say which of the report's options are safe, so they are added here.
        @hook(module, "ServerArgs.add_cli_args")
        def add_cli_args(original: Callable[..., Any], parser: Any) -> None:
            original(parser)

            @around(parser, "parse_args")
            def parse(original: Callable[..., Any], *args: Any) -> Any:
                arguments = safe_options.arguments_for(parser, job, ["--model-path", job["model"]])
                parser.set_defaults(**({"enable_multimodal": False} if job["text_only"] else {}))
                parsed = original([*arguments, "--host", "127.0.0.1", "--port", str(job["port"])])
                _plan_for_adapters(parsed, job)
                ledger.enter("configuration")
                if job["lacks_model"]:
                    ledger.finish(lacks_model=True)
                return parsed

        @hook(module, "PortArgs.init_new")
        def new_ports(original: Callable[..., Any], server_args: Any, *args: Any, **kwargs: Any) -> Any:
            if ledger.STATE.stage == "configuration" and not (args or kwargs):
                _lay_out(sglang_choices.resolved(server_args), job)
                sglang_choices.of_arguments(server_args)
            return original(server_args, *args, **kwargs)


def _follow_a_scripts_engine(job: dict[str, Any]) -> None:
    @after_import("sglang.srt.entrypoints.engine")
    def engine_module(module: Any) -> None:
        @around(module.Engine, "__init__")
        def make(original: Callable[..., Any], engine: Any, **kwargs: Any) -> None:
            ledger.enter("configuration")
            if job["lacks_model"]:
                ledger.finish(lacks_model=True)
            original(engine, **python_script.with_our_model(kwargs, "model_path", job))


def _plan_for_adapters(parsed: Any, job: dict[str, Any]) -> None:
    """The reporter's LoRA adapters are not here, and SGLang takes its ranks and modules from them."""
    if "lora_paths" in job["options"]:
        ledger.stand_in("the LoRA adapters: room is made for rank 16 on attention and MLP, and none is loaded")
        parsed.enable_lora = True
        parsed.max_lora_rank = parsed.max_lora_rank or 16
        usual = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
        parsed.lora_target_modules = parsed.lora_target_modules or usual


def _lay_out(settings: Any, job: dict[str, Any]) -> None:
    """With attention that is parallel over data or context, the tensor-parallel ranks get different tokens."""
    attention_replicas = _attention_replicas(settings)
    replicas = 1 if attention_replicas > 1 else settings.dp_size
    width = max(1, settings.tp_size // attention_replicas // (getattr(settings, "attn_cp_size", 1) or 1))
    ranks.lay_out(settings.tp_size * settings.pp_size * replicas, width, job["also_running"])
    if settings.tp_size // width * settings.pp_size * replicas > 1:
        import sglang.srt.models.registry  # noqa: F401 (or each fork would import every model again)


def _attention_replicas(settings: Any) -> int:
    if getattr(settings, "enable_dp_attention", False):
        return int(settings.dp_size)
    return getattr(settings, "attn_dp_size", None) or 1


def _follow_the_server(job: dict[str, Any]) -> None:
    @after_import("sglang.srt.entrypoints.http_server")
    def server(module: Any) -> None:
        @hook(module, "_wait_and_warmup")
        def warm_up(original: Callable[..., Any], server_args: Any, *args: Any, **kwargs: Any) -> None:
            # It sleeps for a second before each look at whether the server listens.
            module.time = types.SimpleNamespace(
                **{**vars(time), "sleep": lambda _: exchanges.wait_for_port(job["port"])}
            )
            original(server_args, *args, **kwargs)
            module.time = time
            manager = module._global_state.tokenizer_manager  # noqa: SLF001
            prompt: dict[str, Any] = (
                {"input_ids": probe.TOKEN_IDS} if server_args.skip_tokenizer_init else {"text": probe.PROMPT}
            )
            if server_args.disaggregation_mode != "null":
                ledger.stand_in("the other half of prefill and decode: the probe takes SGLang's own fake transfer")
                prompt |= {"bootstrap_host": module.FAKE_BOOTSTRAP_HOST, "bootstrap_room": 0}
            if manager.is_generation:
                sampling = {"max_new_tokens": probe.TOKENS, "ignore_eos": True}
                can_chat = list(prompt) == ["text"]
                probe.choose("/generate", {**prompt, "sampling_params": sampling}, can_chat=can_chat)
            else:
                probe.choose("/encode", prompt)
            ledger.SHARED.is_ready = True


def _follow_the_scheduler() -> None:
    @after_import("sglang.srt.managers.scheduler")
    def scheduler(module: Any) -> None:
        @hook(module, "run_scheduler_process")
        def run(original: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
            call = inspect.signature(original).bind(*args, **kwargs)
            given = call.arguments
            settings = sglang_choices.resolved(call.arguments["server_args"])
            rank = given["pp_rank"] * settings.tp_size + given["tp_rank"]
            if _attention_replicas(settings) == 1:
                rank += (given["dp_rank"] or 0) * settings.tp_size * settings.pp_size
            pipe = given["pipe_writer"]
            if not ranks.runs(rank):
                pipe.send(mailbox.receive(("ready", rank)))
                while True:
                    signal.pause()

            def say_ready(message: Any) -> None:
                ledger.enter("request")
                sglang_choices.of_communicators()
                pipe.send(message)
                for copy in ranks.copies_of(rank):
                    mailbox.send(("ready", copy), message)

            ledger.STATE.rank = rank
            ledger.enter("model")
            given["pipe_writer"] = types.SimpleNamespace(send=say_ready, close=pipe.close, recv=pipe.recv)
            original(*call.args, **call.kwargs)


def _follow_the_loader(job: dict[str, Any]) -> None:
    @after_import("sglang.srt.model_loader.loader")
    def loader(module: Any) -> None:
        @hook(module, "_initialize_model")
        def initialize(original: Callable[..., Any], model_config: Any, *args: Any, **kwargs: Any) -> Any:
            model = original(model_config, *args, **kwargs)
            sglang_choices.of_model(model)
            loading.tell_weights()

            @around(model, "load_weights")
            def load_weights(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
                if model_config.model_path in job["checkpoints"]:
                    ledger.enter("weights")
                    loaded = original(*args, **kwargs)
                    ledger.enter("post-load")
                    return loaded
                ledger.stand_in("the weights, which come from the engine's dummy loader")
                module.initialize_dummy_weights(model)
                ledger.enter("post-load")
                _finish_dummy_loading(module, model, model_config, original)
                return None

            return model

    @after_import("sglang.srt.model_executor.model_runner")
    def runner(module: Any) -> None:
        @hook(module, "ModelRunner.load_model")
        def load_model(original: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> None:
            with loading.a_model():
                original(runner, *args, **kwargs)
            sglang_choices.watch(runner)
            if not runner.is_draft_worker:
                steady_decoding.skip_sglangs_model(runner)
            ledger.enter("kv-cache")


def _finish_dummy_loading(loader: Any, model: Any, model_config: Any, load_weights: Callable[..., Any]) -> None:
    """A model's own `load_weights` ends with this step, which each release's dummy loader takes in its own way."""
    if function := getattr(loader, "post_load_weights", None):
        function(*(model, model_config)[: len(inspect.signature(function).parameters)])
    elif hasattr(model, "post_load_weights"):
        is_a_draft = model_config.hf_config.architectures[0] == "DeepseekV3ForCausalLMNextN"
        model.post_load_weights(**({"is_nextn": True} if is_a_draft else {}))  # upstream's
    # Kimi Linear has no such step, and splits its attention's weights in `load_weights` itself.
    if not hasattr(model, "post_load_weights") and any(getattr(part, "w_kc", True) is None for part in model.modules()):
        load_weights(iter(()))  # upstream's


def _capture_one_graph() -> None:
    """One batch size runs the same code as all of them."""
    ledger.stand_in(
        "CUDA graphs and torch.compile: only the largest batch is captured, and a replayed graph runs nothing"
    )

    @after_import(
        "sglang.srt.model_executor.cuda_graph_runner", "sglang.srt.model_executor.runner.base_cuda_graph_runner"
    )
    def graphs(module: Any) -> None:
        @around(module, "get_batch_sizes_to_capture")
        def largest(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            return original(*args, **kwargs)[0][-1:], []

    @after_import("sglang.srt.model_executor.model_runner")
    def runner(module: Any) -> None:
        answer(module.ModelRunner, init_piecewise_cuda_graphs=None)
        module.ModelRunner.piecewise_cuda_graph_runner = None

    @after_import("sglang.srt.model_executor.model_runner_components.cuda_graph_setup")
    def prefill_graphs(module: Any) -> None:
        @around(module, "check_cuda_graph_backend")
        def no_prefill_graph(original: Callable[..., Any], phase: Any, backend: Any) -> bool:
            return bool(
                backend == module.Backend.DISABLED if phase == module.Phase.PREFILL else original(phase, backend)
            )

    @after_import("sglang.srt.layers.radix_attention")
    def attention(module: Any) -> None:
        def shape(layer: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
            return query.new_empty((query.shape[0], layer.tp_q_head_num * layer.v_head_dim))

        module.RadixAttention.forward = kernels.with_shapes_at_hand(module.RadixAttention.forward, lambda: shape)


def _stand_in_for_compilers() -> None:
    kernel = inert("a JIT kernel")

    @after_import("sglang.*")
    def compilers(module: Any) -> None:
        # Some look for CUDA's or FlashInfer's headers before they call `load_jit`.
        loaders = ["load_jit", *(name for name in vars(module) if re.fullmatch(r"_jit_\w+_module", name))]
        answer(module, _maybe_compile_deep_gemm_one_type_all=None, **dict.fromkeys(loaders, kernel))
        answer(module, make_cpp_args=["a C++ type"])  # they may come from another such kernel

    @after_import("sglang.srt.utils.common", "sglang.srt.utils")
    def utils(module: Any) -> None:
        answer(module, set_gpu_proc_affinity=None)
