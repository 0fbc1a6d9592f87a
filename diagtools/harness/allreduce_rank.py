"""For the scenarios in which vLLM sends a batch through FlashInfer's all-reduce. Run in a child."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from types import SimpleNamespace
from typing import Any

import torch

from diagtools.harness.sandbox import NotApplicableError, Sandbox
from diagtools.upstream.observation import call_with_known

# How FlashInfer's message starts when a batch does not fit an MNNVL workspace.
MNNVL_TOO_SMALL = "The buffer size in the given workspace is insufficient"
_WORKSPACES = "vllm.distributed.device_communicators.flashinfer_all_reduce"
_FUSION = "vllm.compilation.passes.fusion.allreduce_rms_fusion"
_PAGE = 2 * 2**20
_ADDRESS = 0x1000  # any but null


class _OnGpu(torch.Tensor):
    is_cuda = True


class AllReduceRank:
    """Rank 0 of one node of Blackwell GPUs with multicast.

    vLLM's and FlashInfer's own code sizes the workspace and checks each batch against it. No kernel runs.
    """

    def __init__(self, sandbox: Sandbox, *, ranks: int, backend: str) -> None:
        if sandbox.find("def get_fi_ar_workspace(", _WORKSPACES.replace(".", "/")) is None:
            raise NotApplicableError("this build does not use FlashInfer's unified all-reduce workspace")
        if sandbox.find("def create_allreduce_fusion_workspace(", "flashinfer/comm/allreduce") is None:
            raise NotApplicableError("this FlashInfer has no all-reduce workspace factory")
        self._sandbox, self._ranks = sandbox, ranks
        self._group = SimpleNamespace(group_name="tp")
        self._launched: list[torch.Tensor] = []
        self._creation_errors: list[Exception] = []
        self.workspaces: list[Any] = []
        os.environ["VLLM_FLASHINFER_ALLREDUCE_BACKEND"] = backend
        self._stand_in_for_machine()
        self._stand_in_for_memory()
        self._connect_flashinfer()
        sandbox.allow("vllm.envs", "vllm.distributed.device_communicators.all_reduce_utils", _WORKSPACES)
        self._pass_config = sandbox.load("vllm.config.compilation").PassConfig  # first, since the others import it
        self._fusion = self._load_fusion()

    def build_fusion_pass(self, *, hidden: int, max_batch: int, draft_hidden: int | None = None) -> int:
        """Construct vLLM's fusion pass, which makes the workspace. Return the most tokens that it fuses."""
        self._sandbox.stand_in("the model's configuration, and the pass's graph patterns, which are not registered")

        class WithoutPatterns(self._fusion.AllReduceFusionPass):  # type: ignore[misc, name-defined]
            model_dtype = torch.bfloat16

            def register_patterns(self) -> None:
                self.disabled = False

            def dump_patterns(self, *arguments: object) -> None:
                pass

        pass_config = self._pass_config()
        pass_config.fi_allreduce_fusion_max_size_mb = None
        draft = SimpleNamespace(draft_model_config=SimpleNamespace(get_hidden_size=lambda: draft_hidden))
        config = SimpleNamespace(
            model_config=SimpleNamespace(get_hidden_size=lambda: hidden),
            speculative_config=draft if draft_hidden else None,
            compilation_config=SimpleNamespace(pass_config=pass_config),
            scheduler_config=SimpleNamespace(max_num_batched_tokens=max_batch),
        )
        self._fusion_pass = WithoutPatterns(config)  # kept, since dropping it destroys the workspace
        self._raise_creation_error()
        if self._fusion_pass.disabled:
            raise AssertionError("vLLM turned the fusion pass off")
        return int(self._fusion_pass.max_token_num)

    def fused_all_reduce(self, tokens: int, hidden: int, *, max_tokens: int) -> None:
        """Call the op that the pass puts into a compiled graph, and check that the batch reaches the kernel."""
        batch = _batch(tokens, hidden)
        try:
            self._fusion.call_trtllm_fused_allreduce_norm(
                allreduce_in=batch,
                residual=torch.empty_like(batch),
                rms_gamma=torch.ones(hidden, dtype=batch.dtype),
                rms_eps=1e-6,
                world_size=self._ranks,
                launch_with_pdl=True,
                fp32_acc=True,
                max_token_num=max_tokens,
                pattern_code=self._patterns.kARResidualRMSNorm,
            )
        finally:
            self._raise_creation_error()
        self._require_launch(batch)

    def unfused_all_reduce(self, tokens: int, hidden: int) -> bool:
        """Offer a batch to vLLM's FlashInfer communicator. Return whether it took the batch to the kernel."""
        batch = _batch(tokens, hidden)
        accepted = self._communicator.should_use_fi_ar(batch)
        self._raise_creation_error()
        if not accepted:
            return False
        self._communicator.all_reduce(batch)
        self._require_launch(batch)
        return True

    @functools.cached_property
    def _communicator(self) -> Any:
        return self._sandbox.load(_WORKSPACES).FlashInferAllReduce(self._group, "cpu")

    def _require_launch(self, batch: torch.Tensor) -> None:
        if not self._launched or self._launched.pop().data_ptr() != batch.data_ptr():
            raise AssertionError("the call returned, but the batch did not reach FlashInfer's kernel")

    def _raise_creation_error(self) -> None:
        # vLLM turns any exception into a fallback, so a faulty stand-in would pass for the failure or the fix.
        if self._creation_errors:
            raise self._creation_errors[0]

    def _stand_in_for_machine(self) -> None:
        vars(torch.cuda).update(current_device=lambda: 0, device_count=lambda: self._ranks, synchronize=lambda: None)
        vars(torch.distributed).update(
            get_rank=lambda group=None: 0,
            get_world_size=lambda group=None: self._ranks,
            barrier=lambda group=None: None,
            group=SimpleNamespace(WORLD=self._group),
        )
        make_tensor = torch.tensor
        vars(torch).update(tensor=lambda values, device=None, **options: make_tensor(values, **options))
        capability = SimpleNamespace(to_int=lambda: 100)
        self._sandbox.stand_in(
            f"the ranks and devices: rank 0 of {self._ranks} Blackwell GPUs on one node, with tensors kept on the CPU",
            get_node_count=lambda: 1,
            _node_count=lambda group: 1,
            get_tensor_model_parallel_rank=lambda: 0,
            get_tensor_model_parallel_world_size=lambda: self._ranks,
            get_tp_group=lambda: SimpleNamespace(device_group=self._group, cpu_group=self._group),
            get_current_vllm_config_or_none=lambda: None,
            is_confidential_compute=lambda: False,
            TorchDistBackend=_Ranks,
            current_platform=self._sandbox.settings(
                "current_platform",
                is_cuda=lambda: True,
                get_device_capability=lambda: capability,
                has_device_capability=lambda wanted: capability.to_int() >= wanted,
            ),
        )

    def _stand_in_for_memory(self) -> None:
        self._sandbox.stand_in(
            "the GPUs' shared memory, which has multicast and holds nothing, and FlashInfer's `round_up`",
            SymmDeviceMemory=_SharedMemory,
            McastGPUBuffer=_SharedMemory,
            _alloc_symm_buffer_bytes=_allocate_through_torch,
            cudart=SimpleNamespace(
                cudaMalloc=lambda size: ctypes.c_void_p(_ADDRESS), cudaMemset=_do_nothing, cudaMemcpy=_do_nothing
            ),
            round_up=_round_up,
        )

    def _connect_flashinfer(self) -> None:
        sandbox = self._sandbox
        sandbox.allow("flashinfer.comm.mapping", "flashinfer.comm.workspace_base")
        trtllm = sandbox.load("flashinfer.comm.trtllm_ar")
        mnnvl = sandbox.load("flashinfer.comm.trtllm_mnnvl_ar")
        allreduce = sandbox.load("flashinfer.comm.allreduce")
        kernels = SimpleNamespace(
            trtllm_lamport_initialize=_do_nothing,
            trtllm_allreduce_fusion=lambda allreduce_in, **rest: self._launched.append(allreduce_in),
            trtllm_mnnvl_allreduce_fusion=lambda batch, *rest, **options: self._launched.append(batch),
        )
        trtllm.get_trtllm_comm_module = mnnvl.get_trtllm_mnnvl_comm_module = lambda: kernels
        self._patterns = trtllm.AllReduceFusionPattern

        def create(**request: Any) -> Any:
            try:
                self.workspaces.append(call_with_known(allreduce.create_allreduce_fusion_workspace, **request))
            except Exception as error:
                self._creation_errors.append(error)
                raise
            return self.workspaces[-1]

        sandbox.stand_in(
            "FlashInfer's kernels, which only note their input, and its entry points, which drop unknown arguments",
            create_allreduce_fusion_workspace=create,
            allreduce_fusion=functools.partial(call_with_known, allreduce.allreduce_fusion),
            AllReduceFusionPattern=self._patterns,
            QuantizationSFLayout=trtllm.QuantizationSFLayout,
        )

    def _load_fusion(self) -> Any:
        sandbox = self._sandbox
        # The real one imports the whole compiler, which takes seconds.
        sandbox.stand_in_module(
            "torch._inductor.pattern_matcher",
            "torch's pattern matcher, and the registry of vLLM's compiled ops",
            Match=object,
            PatternMatcherPass=SimpleNamespace,
        )
        # `import a.b.c as name` asks `a` for `b`, and torch would import the compiler to answer.
        vars(torch)["_inductor"] = SimpleNamespace(pattern_matcher=sys.modules["torch._inductor.pattern_matcher"])
        for namespace in ("vllm", "vllm_ir", "_C"):
            setattr(torch.ops, namespace, sandbox.placeholder(namespace))
        return sandbox.load(_FUSION)


class _Ranks:
    """Stands in for FlashInfer's `TorchDistBackend`."""

    def __init__(self, group: object) -> None:
        self._group = group

    def barrier(self) -> None:
        pass


class _SharedMemory:
    """Stands in for FlashInfer's own allocators, which round up to whole pages and keep 2 kB for signals."""

    mapped = True

    def __init__(self, buf_size: int, group_size: int, *placement: object, **options: object) -> None:
        self.buf_size = _round_up(buf_size + 2048, _PAGE) - 2048
        self.uc_ptrs = [_ADDRESS] * group_size
        self.mcast_device_memory = self

    def get_buffer_ptrs_host(self) -> list[int]:
        return self.uc_ptrs

    def _address(self, *arguments: object) -> int:
        return _ADDRESS

    get_buffer_ptrs_dev = get_unicast_ptr = get_multicast_ptr = lamport_initialize = _address


def _allocate_through_torch(size: int, ranks: int, *placement: object) -> tuple[list[int], torch.Tensor, Any]:
    pointers = [_ADDRESS] * ranks
    handle = SimpleNamespace(buffer_size=size, buffer_ptrs=pointers, buffer_ptrs_dev=_ADDRESS, multicast_ptr=_ADDRESS)
    return pointers, torch.empty(0), handle


def _batch(tokens: int, hidden: int) -> torch.Tensor:
    return torch.empty(tokens, hidden, dtype=torch.bfloat16).as_subclass(_OnGpu)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _do_nothing(*arguments: object) -> None:
    pass
