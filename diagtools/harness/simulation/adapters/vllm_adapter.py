"""What is particular to vLLM: its entry points, its probe, and where its stages begin."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.adapters import (
    repeated_layers,
    safe_options,
    steady_decoding,
    vllm_compiler,
    vllm_graphs,
    vllm_offline,
    vllm_ranks,
    vllm_tokens,
)
from diagtools.harness.simulation.import_hooks import after_import, first_module
from diagtools.harness.simulation.machine import ranks, tensors
from diagtools.harness.simulation.observers import loading, made_up, vllm_choices
from diagtools.harness.simulation.patching import answer, around, hook
from diagtools.harness.simulation.workload import probe, python_script

_SAMPLES = 16000


def follow(job: dict[str, Any]) -> None:
    """Hook the engine, whoever starts it."""
    os.environ.update(VLLM_PLUGINS="", VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
    _stand_in_for_services()
    _follow_the_configuration(job)
    _follow_the_loader(job)
    _follow_the_worker()
    vllm_tokens.follow(job["workload"]["say"])
    vllm_ranks.copy_workers()
    vllm_compiler.configure_without_compiling()
    after_import("vllm.logger")(lambda module: vllm_choices.listen())


def start(job: dict[str, Any]) -> None:
    """Run `vllm serve`, or `LLM(...)` and calls of it."""
    ledger.enter("arguments")
    serving = first_module(
        "vllm.entrypoints.common.cli_args", "vllm.entrypoints.launchers.cli_args", "vllm.entrypoints.openai.cli_args"
    )
    if job["offline"]:
        vllm_offline.call(serving, job)  # upstream's
    else:
        _serve(serving, job)


def _serve(serving: Any, job: dict[str, Any]) -> None:
    # Only the release's own parser can say which of the report's options are safe, so they are added here.
    @hook(serving, "FlexibleArgumentParser.parse_args")
    def parse(original: Callable[..., Any], parser: Any, *args: Any, **kwargs: Any) -> Any:
        if parser._subparsers is None:  # noqa: SLF001
            return original(parser, *args, **kwargs)
        serve = parser._subparsers._group_actions[0].choices["serve"]  # noqa: SLF001
        sys.argv += safe_options.arguments_for(serve, job, [job["model"]])
        sys.argv += ["--host", "127.0.0.1", "--port", str(job["port"]), "--api-server-count", "1"]
        return original(parser)

    ledger.SHARED.is_ready = True  # its port accepts no connection before it is
    sys.argv = ["vllm", "serve"]
    first_module("vllm.entrypoints.cli.main").main()  # upstream's


def _follow_the_configuration(job: dict[str, Any]) -> None:
    @after_import("vllm.engine.arg_utils")
    def arguments(module: Any) -> None:
        @around(module.EngineArgs, "__init__")
        def name_the_copy(original: Callable[..., Any], engine_args: Any, *args: Any, **kwargs: Any) -> None:
            original(engine_args, *args, **python_script.with_our_model(kwargs, "model", job))

        @hook(module, "EngineArgs.create_engine_config")
        def configure(original: Callable[..., Any], engine_args: Any, *args: Any, **kwargs: Any) -> Any:
            ledger.enter("configuration")
            if job["lacks_model"]:
                ledger.finish(lacks_model=True)
            if job["text_only"]:
                _take_text_only()
            config = original(engine_args, *args, **kwargs)
            if os.environ.get("VLLM_USE_V1") == "0":
                ledger.finish(stopped="vLLM chose its V0 engine, which is not simulated")
            vllm_choices.of_config(config)
            _choose_the_probe(config.model_config)
            parallel = config.parallel_config
            total = parallel.world_size * parallel.data_parallel_size
            ranks.lay_out(total, parallel.tensor_parallel_size, job["also_running"])
            if parallel.data_parallel_size * parallel.pipeline_parallel_size > 1:
                import vllm.v1.worker.gpu_worker  # noqa: F401 (or each fork would import it again)
            return config


def _take_text_only() -> None:
    """The model's encoders are still built, and count among its weights."""
    from vllm.config import ModelConfig
    from vllm.multimodal.registry import MultiModalRegistry

    answer(MultiModalRegistry, supports_multimodal_inputs=False)
    if hasattr(ModelConfig, "supports_multimodal_inputs"):
        ModelConfig.supports_multimodal_inputs = False


def _choose_the_probe(model: Any) -> None:
    prompt = probe.TOKEN_IDS if model.skip_tokenizer_init else probe.PROMPT
    if model.runner_type == "pooling":
        probe.choose("/pooling", {"input": prompt})
    elif getattr(model._model_info, "supports_transcription_only", False):  # noqa: SLF001
        probe.choose(
            "/v1/audio/transcriptions", {"max_completion_tokens": probe.TOKENS, "language": "en", "file": "silence"}
        )
    else:
        body = {"prompt": prompt, "max_tokens": probe.TOKENS, "ignore_eos": True}
        probe.choose("/v1/completions", body, can_chat=not model.skip_tokenizer_init)


def _follow_the_loader(job: dict[str, Any]) -> None:
    @after_import("vllm.model_executor.model_loader.default_loader")
    def loader(module: Any) -> None:
        @hook(module, "DefaultModelLoader.load_weights")
        def load_weights(original: Callable[..., Any], loader: Any, model: Any, model_config: Any) -> Any:
            vllm_choices.of_model(model)
            loading.tell_weights()
            if model_config.model in job["checkpoints"]:
                ledger.enter("weights")
                loaded = original(loader, model, model_config)
            else:
                ledger.stand_in("the weights, which come from the engine's dummy loader")
                dummy = sys.modules["vllm.model_executor.model_loader.dummy_loader"].DummyModelLoader
                loaded = dummy.__new__(dummy).load_weights(model, model_config)
            ledger.enter("post-load")
            return loaded

    @after_import("vllm.model_executor.model_loader.weight_utils")
    def dummy_values(module: Any) -> None:
        @around(module, "initialize_single_dummy_weight")
        def draw(original: Callable[..., Any], weight: Any, *args: Any, **kwargs: Any) -> None:
            if tensors.has_values(weight):  # to draw a large FP8 weight, it would make a mask of its size
                original(weight, *args, **kwargs)

    @after_import("vllm.model_executor.model_loader.base_loader")
    def any_loader(module: Any) -> None:
        # Not the worker's loading, which also makes the sampler's tables.
        @hook(module, "BaseModelLoader.load_model")
        def load_model(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            with loading.a_model():
                return original(*args, **kwargs)


def _follow_the_worker() -> None:
    @after_import("vllm.v1.worker.gpu_worker")
    def worker_module(module: Any) -> None:
        @hook(module, "Worker.init_device")
        def init_device(original: Callable[..., Any], worker: Any) -> None:
            parallel = worker.vllm_config.parallel_config
            replica = getattr(parallel, "data_parallel_index", parallel.data_parallel_rank)
            ledger.STATE.rank = replica * parallel.world_size + worker.rank
            ledger.enter("model")
            original(worker)
            vllm_graphs.capture_quickly(worker.model_runner)

        @hook(module, "Worker.determine_available_memory")
        def plan(original: Callable[..., Any], worker: Any) -> Any:
            vllm_choices.of_model(worker.model_runner.get_model())
            ledger.enter("kv-cache")
            vllm_choices.of_config(worker.vllm_config)
            try:
                available = original(worker)
            finally:
                vllm_choices.of_communicators()
            ledger.tell(kv_cache_bytes=max(0, available))
            return available

        @hook(module, "Worker.initialize_from_config")
        def allocate(original: Callable[..., Any], worker: Any, *args: Any, **kwargs: Any) -> Any:
            ledger.enter("kv-cache")  # a model that needs no cache has had no plan
            return original(worker, *args, **kwargs)

        @hook(module, "Worker.compile_or_warm_up_model")
        def warm_up(original: Callable[..., Any], worker: Any, *args: Any, **kwargs: Any) -> Any:
            ledger.enter("forward")
            vllm_choices.of_config(worker.vllm_config)
            vllm_choices.of_runner(worker.model_runner)
            repeated_layers.skip_during_warm_up(worker.model_runner.get_model())
            result = original(worker, *args, **kwargs)
            vllm_choices.of_communicators()
            steady_decoding.skip_vllms_worker(worker)
            ledger.enter("request")
            return result


def _stand_in_for_services() -> None:
    @after_import("vllm.model_executor.models.registry")
    def registry(module: Any) -> None:
        module._run_in_subprocess = lambda function: function()  # noqa: SLF001

    @after_import("vllm.multimodal.media.audio", "librosa")
    def silence(module: Any) -> None:
        def load(*args: Any, sr: float | None = None, **kwargs: Any) -> tuple[Any, int]:
            ledger.stand_in("a second of silence for a sound file, since no decoder is installed")
            return sys.modules["numpy"].zeros(int(sr or _SAMPLES), "float32"), int(sr or _SAMPLES)

        vars(module).update(load_audio=load, load=load)

    @after_import("vllm.utils.vmm_driver")
    def fixed_cache(module: Any) -> None:
        ledger.stand_in("a KV cache of a fixed size, since the driver's virtual memory is not simulated")
        answer(module, vmm_unavailable_reason="the simulation has no virtual memory")

    @after_import("vllm.utils.flashinfer")
    def kernel_server(module: Any) -> None:
        @functools.cache
        def has_nvidia_artifactory() -> bool:
            made_up.guess("NVIDIA's kernel server")
            return True

        module.has_nvidia_artifactory = has_nvidia_artifactory
