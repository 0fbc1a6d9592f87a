"""Start vLLM through its own parser, configuration, engine core and worker."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from diagtools.harness.simulation import endings, ledger, ranks, safe_options, tensors, vllm_choices
from diagtools.harness.simulation.import_hooks import after_import, first_module
from diagtools.harness.simulation.patching import answer, around, returning
from diagtools.harness.simulation.weights import METER


def start(job: dict[str, Any]) -> None:
    """Go through the start-up of each pipeline stage."""
    os.environ.update(VLLM_PLUGINS="", VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
    _stand_in_for_other_processes(job)
    _follow_the_loader(job)
    ledger.enter("arguments")
    config = _configure(job)
    if config.model_config.is_multimodal_model and not job["has_processor"]:
        _take_text_only(config)
    vllm_choices.of_config(config)
    parallel = config.parallel_config
    width = parallel.world_size // parallel.pipeline_parallel_size
    ranks.on_each_stage(
        parallel.pipeline_parallel_size,
        width * parallel.data_parallel_size,
        lambda stage: _start_core(config, stage * width),
    )


def _configure(job: dict[str, Any]) -> Any:
    from vllm.engine import arg_utils
    from vllm.usage.usage_lib import UsageContext

    vllm_choices.listen()
    serving = first_module(
        "vllm.entrypoints.common.cli_args", "vllm.entrypoints.launchers.cli_args", "vllm.entrypoints.openai.cli_args"
    )
    parser = serving.make_arg_parser(serving.FlexibleArgumentParser())
    fixed = [job["model"] or "MODEL", *([] if job["has_tokenizer"] else ["--skip-tokenizer-init"])]
    arguments = safe_options.parse(parser, job, fixed)
    arguments.model = job["model"]
    if not job["offline"]:
        serving.validate_parsed_serve_args(arguments)
    ledger.enter("configuration")
    context = UsageContext.LLM_CLASS if job["offline"] else UsageContext.OPENAI_API_SERVER
    engine_arguments = arg_utils.AsyncEngineArgs.from_cli_args(arguments)
    # The simulation has one node, which holds every rank.
    engine_arguments.distributed_executor_backend = "mp"
    config = engine_arguments.create_engine_config(context)
    if os.environ.get("VLLM_USE_V1") == "0":
        endings.finish(stopped="vLLM chose its V0 engine, which the simulation does not start")
    return config


def _take_text_only(config: Any) -> None:
    """Without the model's processor, no image or sound can be made up. Its encoders are still built."""
    from vllm.multimodal.registry import MultiModalRegistry

    if config.model_config.is_encoder_decoder:
        endings.finish(stopped="the model's processor is not there, and its decoder takes no text alone")
    ledger.stand_in("text alone as input, since the model's processor is not there")
    answer(MultiModalRegistry, supports_multimodal_inputs=False)
    if hasattr(type(config.model_config), "supports_multimodal_inputs"):
        type(config.model_config).supports_multimodal_inputs = False


def _start_core(config: Any, rank: int) -> None:
    from vllm.v1.engine.core import EngineCore
    from vllm.v1.executor.abstract import UniProcExecutor
    from vllm.v1.worker.gpu_worker import Worker

    parallel = config.parallel_config
    if parallel.data_parallel_size > 1:
        parallel.data_parallel_rank_local = 0
        if hasattr(parallel, "data_parallel_index") and not config.model_config.is_moe:
            parallel.data_parallel_size = parallel.data_parallel_size_local = 1  # dense replicas are independent

    @around(Worker, "__init__")
    def create(original: Callable[..., Any], worker: Any, *args: Any, **options: Any) -> None:
        original(worker, *args, **{**options, "rank": rank})

    @around(Worker, "load_model")
    def load(original: Callable[..., Any], worker: Any, *args: Any, **options: Any) -> None:
        original(worker, *args, **options)
        vllm_choices.of_model(worker.model_runner.get_model())

    @around(Worker, "determine_available_memory")
    def plan(original: Callable[..., Any], worker: Any) -> int:
        # The engine's own pass comes after the plan here, so that the plan is known even if the pass is stopped.
        ledger.enter("kv-cache")
        vllm_choices.of_config(config)
        runner = worker.model_runner
        runner.profile_run, runner.profile_cudagraph_memory = _use_a_byte, returning(0)
        available: int = original(worker)
        del runner.profile_run
        ledger.tell(kv_cache_bytes=max(0, available))
        return available

    @around(Worker, "compile_or_warm_up_model")
    def warm_up(original: Callable[..., Any], worker: Any) -> None:
        vllm_choices.of_config(config)
        vllm_choices.of_runner(worker.model_runner)
        _forward(worker)

    class AllRanks(UniProcExecutor):  # type: ignore[misc]
        def collective_rpc(self, *args: Any, **options: Any) -> Any:
            answers = super().collective_rpc(*args, **options)
            return answers if options.get("single_value") else answers * parallel.world_size

    EngineCore(config, AllRanks, False)  # no statistics


_KEPT: list[Any] = []


def _use_a_byte(*args: Any, **kwargs: Any) -> None:
    """Older releases assert that the pass took some memory."""
    import torch

    _KEPT.append(torch.empty(1, device="cuda"))


def _forward(worker: Any) -> None:
    import torch
    from vllm.config import set_current_vllm_config

    ledger.enter("forward")
    with torch.inference_mode(), set_current_vllm_config(worker.vllm_config):
        worker.model_runner.profile_run()
    endings.finish(finished=True)


def _follow_the_loader(job: dict[str, Any]) -> None:
    @after_import("vllm.model_executor.model_loader.default_loader")
    def loader(module: Any) -> None:
        @around(module.DefaultModelLoader, "load_weights")
        def load_weights(original: Callable[..., Any], loader: Any, model: Any, model_config: Any) -> None:
            vllm_choices.of_model(model)
            METER.built(model)
            if model_config.model in job["checkpoints"]:
                ledger.enter("weights")
                original(loader, model, model_config)
            else:
                tensors.fill_with_ones(model)
            ledger.enter("post-load")

        # Not at the end of the worker's loading, which also makes the sampler's tables.
        @around(module.DefaultModelLoader, "load_model")
        def load_model(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            model = original(*args, **kwargs)
            METER.loaded()
            return model


def _stand_in_for_other_processes(job: dict[str, Any]) -> None:
    @after_import("vllm.model_executor.models.registry")
    def registry(module: Any) -> None:
        module._run_in_subprocess = lambda function: function()  # noqa: SLF001

    @after_import("vllm.distributed.parallel_state")
    def one_node(module: Any) -> None:
        module.in_the_same_node_as = lambda group, *args, **kwargs: [True] * group.size()
        answer(module, _node_count=1)

    @after_import("vllm.distributed.device_communicators.shm_broadcast")
    def no_queue(module: Any) -> None:
        answer(module.MessageQueue, create_from_process_group=None)

    @after_import("vllm.utils.vmm_driver")
    def fixed_cache(module: Any) -> None:
        ledger.stand_in("a KV cache of a fixed size, since the driver's virtual memory is not simulated")
        answer(module, vmm_unavailable_reason="the simulation has no virtual memory")

    @after_import("vllm.utils.flashinfer")
    def kernel_server(module: Any) -> None:
        @functools.cache
        def has_nvidia_artifactory() -> bool:
            ledger.guess("NVIDIA's kernel server")
            return True

        module.has_nvidia_artifactory = has_nvidia_artifactory

    @after_import("vllm.compilation.decorators")
    def no_compiler(module: Any) -> None:
        ledger.stand_in("torch.compile and CUDA graphs: the model runs eagerly")

        @around(module, "_support_torch_compile")
        def undecorated(original: Callable[..., Any], model_class: Any, *args: Any, **kwargs: Any) -> Any:
            call = model_class.__call__
            decorated = original(model_class, *args, **kwargs)
            decorated.__call__ = call
            return decorated
