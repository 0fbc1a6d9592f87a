"""Run vLLM's choice of an attention backend, FlashInfer's metadata builder, and the kernels' lists of page sizes."""

from __future__ import annotations

import os
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

import torch

from diagtools.engines.decision_table import Tree
from diagtools.facts.model_shapes import QWEN3_NEXT
from diagtools.harness.sandbox import NotApplicableError, Sandbox
from diagtools.upstream.observation import call_with_known
from scripts.probes.grid import GPUS, NO_YES, ONE_OR_MORE, AnyOther, tree
from scripts.probes.machine import Capability, Platform, clear_caches, leave_out, set_variable

# A model with standard attention, in bfloat16.
_HEAD_SIZE, _QUERY_HEADS, KV_HEADS = 128, 32, 8
HYBRID_HEAD_SIZE = QWEN3_NEXT.head_dim
TRACED = ("FLASHINFER", "FLASH_ATTN")  # the backends whose block and page the trace shows
CACHES = ("auto", "bfloat16", "fp8", "fp8_e4m3", "fp8_e5m2")
_HELPERS = (
    "vllm.attention.backends.abstract",
    "vllm.attention.backends.registry",
    "vllm.attention.selector",
    "vllm.attention.utils.fa_utils",
    "vllm.utils.math_utils",
    "vllm.utils.torch_utils",
    "vllm.v1.attention.backend",
    "vllm.v1.attention.backends.fa_utils",
    "vllm.v1.attention.backends.registry",
    "vllm.v1.attention.selector",
)
_CLASSES = {
    "FLASHINFER": "vllm.v1.attention.backends.flashinfer.FlashInferBackend",
    "FLASH_ATTN": "vllm.v1.attention.backends.flash_attn.FlashAttentionBackend",
}
# By whether TRTLLM takes a short and a long prefill, then a small and a large decode.
_USES = {
    (True, True, True, True): "always",
    (False, False, True, True): "for decode",
    (True, False, True, False): "up to 256 tokens",
    (True, False, True, True): "for decode, and prefill up to 256 tokens",
    (False, False, False, False): "no",
}


def ask(sandbox: Sandbox) -> dict[str, Tree]:
    """Return this release's answers on attention."""
    vllm = Release(sandbox)
    with_bfloat16 = [gpu for gpu in GPUS if gpu >= (8, 0)]
    trtllm = {"forced": (None, False, True), "gpu": GPUS, "invariant": NO_YES}
    return {
        "attention default": tree(
            vllm.default, gpu=with_bfloat16, cache=CACHES, installed=NO_YES, invariant=NO_YES, is_hybrid=NO_YES
        ),
        "attention trtllm": tree(vllm.trtllm, **trtllm, cache=CACHES, speculative=(0, AnyOther(2))),
        "attention largest page": tree(
            vllm.largest_page, chosen=TRACED, is_hybrid=NO_YES, **trtllm, cache=CACHES, dcp=ONE_OR_MORE
        ),
    }


def dtype_of(cache: str) -> torch.dtype:
    """Return the type in which a KV cache is stored."""
    return torch.uint8 if cache.startswith("fp8") else torch.bfloat16


class Release:
    """The attention code of one release, loaded in the sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._platform, self._installed = sandbox, Platform(sandbox), True
        self.config = _config(sandbox)
        self._stand_in_for_the_machine()
        self._envs = sandbox.load("vllm.envs")
        sandbox.allow(*_HELPERS)
        self._specs = sandbox.load("vllm.v1.kv_cache_interface")
        self._utils = sandbox.load("vllm.utils.flashinfer")
        self._utils.has_nvidia_artifactory = lambda: True  # it would go to the network
        sandbox.stand_in("the kinds of attention", AttentionType=self._module_with("class AttentionType").AttentionType)
        self._cuda = sandbox.load("vllm.platforms.cuda").CudaPlatformBase
        for name in ("get_device_capability", "is_device_capability", "has_device_capability"):
            setattr(self._cuda, name, getattr(self._platform, name))
        self._fa_utils = self._module_with("def get_flash_attn_version(")
        self._selector = self._module_with("def _cached_get_attn_backend(")

    def default(self, gpu: Any, cache: str, installed: bool, invariant: bool, is_hybrid: bool) -> str:
        self.set_up(gpu, cache=cache, installed=installed, invariant=invariant, is_hybrid=is_hybrid)
        wanted = {
            "head_size": self.config.model_config.get_head_size(),
            "dtype": torch.bfloat16,
            "kv_cache_dtype": cache,
            "block_size": None,
            "attn_type": "decoder",
            "use_v1": True,
            "use_batch_invariant": invariant,
            **dict.fromkeys(("use_mla", "has_sink", "use_sparse"), False),
        }
        if bundle := getattr(self._selector, "AttentionSelectorConfig", None):
            wanted["attn_selector_config"] = call_with_known(bundle, **wanted)
        try:
            path = call_with_known(self._cuda.get_attn_backend_cls, selected_backend=None, **wanted)
        except ValueError as error:
            if cache == "auto" or "No valid attention backend" not in str(error):
                raise
            return "not traced"
        name = self._class_at(path).get_name().removesuffix("_VLLM_V1")
        # The first releases give FlashAttention a cache that it cannot take, and leave the V1 engine elsewhere.
        takes_fp8 = getattr(self._fa_utils, "flash_attn_supports_fp8", lambda: True)
        if name == "FLASH_ATTN" and cache.startswith("fp8") and not takes_fp8():
            return "not traced"
        return str(name)

    def trtllm(self, gpu: Any, cache: str, speculative: int, **settings: Any) -> str:
        self.set_up(gpu, cache=cache, **settings)
        self.config.speculative_config = _Options(num_speculative_tokens=speculative) if speculative else None
        builder = self._builder(cache)

        def is_used(tokens: int, is_prefill: bool) -> bool:
            # Later builders settle decode once, and ask only about prefill.
            if not is_prefill and "use_trtllm_decode_attention" in vars(builder):
                return bool(builder.use_trtllm_decode_attention)
            query = getattr(builder, "q_data_type_prefill", None) or getattr(builder, "q_data_type", None)
            used = call_with_known(
                self._utils.use_trtllm_attention,
                num_qo_heads=_QUERY_HEADS,
                num_kv_heads=KV_HEADS,
                attn_head_size=_HEAD_SIZE,
                num_tokens=tokens,
                max_seq_len=tokens,
                dcp_world_size=1,
                kv_cache_dtype=getattr(builder, "cache_dtype", cache),
                q_dtype=query,
                is_prefill=is_prefill,
                force_use_trtllm=settings["forced"],
                has_spec=bool(speculative),
            )
            return bool(used)

        short, long = is_used(256, is_prefill=True), is_used(257, is_prefill=True)
        small, large = is_used(256, is_prefill=False), is_used(257, is_prefill=False)
        return _USES[short, long, small, large]

    def largest_page(self, chosen: str, gpu: Any, **settings: Any) -> str:
        self.set_up(gpu, **settings)
        backend = self.backend(chosen)
        if hasattr(backend, "get_supported_kernel_block_sizes"):
            sizes = backend.get_supported_kernel_block_sizes()
        elif hasattr(backend, "supported_kernel_block_sizes"):
            sizes = backend.supported_kernel_block_sizes
        else:
            return "never split"
        return str(max(sizes)) if all(isinstance(size, int) for size in sizes) else "any"

    def backend(self, name: str) -> Any:
        """Return a backend's class."""
        return self._class_at(_CLASSES[name])

    def set_up(
        self,
        gpu: Any,
        *,
        invariant: bool = False,
        cache: str = "auto",
        forced: bool | None = None,
        installed: bool = True,
        is_hybrid: bool = False,
        dcp: int = 1,
    ) -> None:
        """Put one cell of the grid where vLLM looks for it."""
        self._platform.gpu, self._installed = gpu, installed
        self.config.model_config.get_head_size = lambda: HYBRID_HEAD_SIZE if is_hybrid else _HEAD_SIZE
        self.config.cache_config.cache_dtype = cache
        self.config.attention_config.use_trtllm_attention = forced
        self.config.parallel_config.decode_context_parallel_size = dcp
        self.config.speculative_config = None
        set_variable("VLLM_USE_TRTLLM_ATTENTION", forced)
        set_variable("VLLM_BATCH_INVARIANT", invariant)
        clear_caches(self._utils)
        clear_caches(self._fa_utils)

    def _builder(self, cache: str) -> Any:
        def keep(builder: Any, kv_cache_spec: Any, layers: Any, vllm_config: Any, device: Any) -> None:
            vars(builder).update(kv_cache_spec=kv_cache_spec, vllm_config=vllm_config, device=device)

        quant_mode = getattr(self._specs, "get_kv_quant_mode", lambda cache: None)
        spec = call_with_known(
            self._specs.AttentionSpec,
            block_size=16,
            num_kv_heads=KV_HEADS,
            head_size=_HEAD_SIZE,
            dtype=dtype_of(cache),
            kv_quant_mode=quant_mode(cache),
            use_mla=False,
        )
        builder = self.backend("FLASHINFER").get_builder_cls()
        base = builder.__mro__[1]
        base.__init__, base._init_reorder_batch_threshold = keep, lambda *arguments, **options: None  # noqa: SLF001
        return builder(spec, ["attention"], self.config, torch.device("cpu"))

    def _module_with(self, text: str) -> Any:
        home = self._sandbox.find(text, "vllm/v1/attention/") or self._sandbox.find(text, "vllm/attention/")
        if home is None:
            raise NotApplicableError(f"this build has no `{text}`")
        return self._sandbox.load(home)

    def _class_at(self, path: str) -> Any:
        if path == _CLASSES["FLASHINFER"] and not self._installed:
            raise ImportError("No module named 'flashinfer'")
        module, _, name = path.rpartition(".")
        return getattr(self._sandbox.load(module), name)

    def _has_flash_attention(self, version: int) -> bool:
        """Answer for vLLM's compiled kernels."""
        major = self._platform.gpu[0]
        return {2: major >= 8, 3: major == 9, 4: major in (9, 10, 11)}[version]

    def _stand_in_for_the_machine(self) -> None:
        self._sandbox.use_installed("packaging")
        leave_out(self._sandbox, "torch._dynamo", "torch._dynamo.decorators", "torch.nn.attention.flex_attention")
        vars(torch)["compile"] = self._sandbox.placeholder("torch.compile")
        vars(torch.cuda)["Event"] = self._sandbox.placeholder("torch.cuda.Event")
        setattr(torch.Tensor, "numpy", lambda tensor: None)  # noqa: B010  (numpy may be absent)
        self._sandbox.stand_in(
            "the configuration, and one context",
            import_pynvml=lambda: Mock(nvmlDeviceGetCount=lambda: 1),
            CpuGpuBuffer=lambda *size, **options: SimpleNamespace(cpu=torch.zeros(1)),
            get_kv_cache_dtype_handler=lambda cache: None,  # a plug-in's
            DeviceCapability=Capability,
            resolve_obj_by_qualname=self._class_at,
            is_fa_version_supported=self._has_flash_attention,
            get_current_vllm_config=lambda: self.config,
            get_current_vllm_config_or_none=lambda: self.config,
            vllm_is_batch_invariant=lambda: os.environ["VLLM_BATCH_INVARIANT"] == "1",
            get_dcp_group=lambda: SimpleNamespace(world_size=1, rank_in_group=0),
            get_dcp_world_size_and_rank=lambda *arguments: (1, 0),
            get_per_layer_parameters=lambda *arguments: {},
            is_pin_memory_available=lambda: False,
            cdiv=lambda whole, parts: -(-whole // parts),
        )


class _Options(SimpleNamespace):
    """Options of which all others are unset. A placeholder would pass vLLM's tests of `is not None`."""

    def __getattr__(self, name: str) -> None:
        return None


def _config(sandbox: Sandbox) -> Any:
    return _Options(
        attention_config=_Options(),
        cache_config=_Options(block_size=16),
        compilation_config=sandbox.placeholder("compilation_config"),
        scheduler_config=_Options(max_num_seqs=1, max_num_batched_tokens=16),
        parallel_config=_Options(),
        model_config=_Options(
            dtype=torch.bfloat16,
            max_model_len=16,
            get_num_kv_heads=lambda parallel: KV_HEADS,
            get_num_attention_heads=lambda parallel: _QUERY_HEADS,
        ),
    )
