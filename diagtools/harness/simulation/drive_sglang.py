"""Start SGLang through its own parser, checks and scheduler."""

from __future__ import annotations

import inspect
import os
import re
import types
from collections.abc import Callable
from typing import Any

from diagtools.harness.simulation import endings, kernels, ledger, ranks, safe_options, sglang_choices, tensors
from diagtools.harness.simulation.import_hooks import after_import, first_module
from diagtools.harness.simulation.inert import inert
from diagtools.harness.simulation.patching import answer, around, returning
from diagtools.harness.simulation.weights import METER

_UTILS = ("sglang.srt.utils.common", "sglang.srt.utils")


def start(job: dict[str, Any]) -> None:
    """Go through the start-up of each pipeline stage."""
    os.environ.update(SGLANG_HOST_IP="127.0.0.1")
    _stand_in_for_other_processes()
    _follow_the_loader(job)
    _capture_one_graph()
    ledger.enter("arguments")
    server_args = _configure(job)
    # Each fork would import every model again.
    import sglang.srt.models.registry  # noqa: F401
    from sglang.srt.managers import scheduler
    from sglang.srt.server_args import PortArgs

    replicas = 1 if getattr(server_args, "enable_dp_attention", False) else server_args.dp_size
    ports = PortArgs.init_new(server_args)
    ranks.on_each_stage(
        server_args.pp_size,
        server_args.tp_size * replicas,
        lambda stage: _start_scheduler(scheduler, server_args, ports, stage),
    )


def _configure(job: dict[str, Any]) -> Any:
    import argparse

    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser(prog="sglang serve")
    ServerArgs.add_cli_args(parser)
    fixed = ["--model-path", job["model"] or "MODEL", *([] if job["has_tokenizer"] else ["--skip-tokenizer-init"])]
    arguments = safe_options.parse(parser, job, fixed)
    ledger.enter("configuration")
    server_args = ServerArgs.from_cli_args(arguments)
    if hasattr(server_args, "resolve_once"):
        server_args.resolve_once()
    server_args.check_server_args()
    sglang_choices.of_arguments(server_args)
    return server_args


def _start_scheduler(module: Any, server_args: Any, ports: Any, stage: int) -> None:
    @around(module.Scheduler, "__init__")
    def create(original: Callable[..., Any], scheduler: Any, *args: Any, **kwargs: Any) -> None:
        # The caller would log an error and signal its parent.
        try:
            original(scheduler, *args, **kwargs)
        except BaseException as error:
            endings.fail(error)
        if ledger.STATE.stage != "forward":
            _forward_without_graphs(scheduler)
        endings.finish(finished=True)

    known = {"server_args": server_args, "port_args": ports, "pp_rank": stage, "pipe_writer": types.SimpleNamespace()}
    known["dp_rank"] = 0 if server_args.dp_size > 1 else None
    wanted = inspect.signature(module.run_scheduler_process).parameters.values()
    # The others are the GPU and the ranks in each kind of group, which are 0 for the first rank.
    module.run_scheduler_process(**{p.name: known.get(p.name, 0) for p in wanted if p.default is p.empty})


def _forward_without_graphs(scheduler: Any) -> None:
    """With CUDA graphs off, SGLang runs no pass before its first request. Its graph runner can make one."""
    ledger.enter("forward")
    ledger.stand_in("the first request: SGLang's graph runner makes a batch in its place")
    runner = getattr(scheduler.tp_worker, "worker", scheduler.tp_worker).model_runner
    modules = (
        "sglang.srt.model_executor.runner.decode_cuda_graph_runner",
        "sglang.srt.model_executor.cuda_graph_runner",
    )
    module = first_module(*modules)
    try:
        (getattr(module, "DecodeCudaGraphRunner", None) or module.CudaGraphRunner)(runner)
    except Exception as error:  # the real launch would not have come here
        endings.finish(
            stopped=f"the launch has no CUDA graphs, and a pass could not be made up ({type(error).__name__})"
        )


def _follow_the_loader(job: dict[str, Any]) -> None:
    @after_import("sglang.srt.model_loader.loader")
    def loader(module: Any) -> None:
        @around(module, "_initialize_model")
        def initialize(original: Callable[..., Any], model_config: Any, *args: Any, **kwargs: Any) -> Any:
            ledger.enter("model")
            model = original(model_config, *args, **kwargs)
            sglang_choices.of_model(model)
            METER.built(model)

            @around(model, "load_weights")
            def load_weights(original: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
                if model_config.model_path in job["checkpoints"]:
                    ledger.enter("weights")
                    original(*args, **kwargs)
                    ledger.enter("post-load")
                    return
                tensors.fill_with_ones(model)
                ledger.enter("post-load")
                if hasattr(model, "post_load_weights"):  # as SGLang's own dummy loader does
                    model.post_load_weights()

            return model

    @after_import("sglang.srt.model_executor.model_runner")
    def runner(module: Any) -> None:
        @around(module.ModelRunner, "load_model")
        def load_model(original: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> None:
            original(runner, *args, **kwargs)
            METER.loaded()
            sglang_choices.watch(runner)
            ledger.enter("kv-cache")


def _capture_one_graph() -> None:
    """Capturing is SGLang's forward pass at start-up. One batch size shows as much as all of them."""
    ledger.stand_in("CUDA graphs and torch.compile: one batch size runs, eagerly")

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

        module.RadixAttention.forward = kernels.falling_back("attention", module.RadixAttention.forward, lambda: shape)


def _stand_in_for_other_processes() -> None:
    @after_import("sglang.*")
    def compilers(module: Any) -> None:
        # Some look for CUDA's or FlashInfer's headers before they call `load_jit`.
        loaders = ["load_jit", *(name for name in vars(module) if re.fullmatch(r"_jit_\w+_module", name))]
        answer(module, _maybe_compile_deep_gemm_one_type_all=None, **dict.fromkeys(loaders, inert("a JIT kernel")))

    @after_import(*_UTILS)
    def utils(module: Any) -> None:
        module.broadcast_pyobj = lambda data, *args, **kwargs: data
        answer(module, kill_itself_when_parent_died=None, set_gpu_proc_affinity=None, kill_process_tree=None)

    @after_import("sglang.srt.distributed.parallel_state")
    def one_node(module: Any) -> None:
        module.in_the_same_node_as = lambda group, *args, **kwargs: [True] * group.size()

    @after_import("sglang.srt.distributed.device_communicators.shm_broadcast")
    def no_queue(module: Any) -> None:
        module.MessageQueue.create_from_process_group = returning(None)
