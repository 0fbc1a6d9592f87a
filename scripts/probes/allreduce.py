"""Run vLLM's default for all-reduce fusion, its fusion pass and its workspace code."""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace
from typing import Any

import torch

from diagtools.engines.decision_table import Tree
from diagtools.harness.sandbox import NotApplicableError, Sandbox
from diagtools.upstream.observation import call_with_known
from scripts.probes.grid import GPUS, NO_YES, ONE_OR_MORE, AnyOther, tree
from scripts.probes.machine import Platform, choices_of, leave_out, set_variable, stand_in_for_pydantic

_VARIABLE = "VLLM_FLASHINFER_ALLREDUCE_BACKEND"
_WORKSPACES = "vllm.distributed.device_communicators.flashinfer_all_reduce"
_MIB = 2**20
# What FlashInfer's factory does without multicast. The trace knows which versions do which.
_FACTORIES = ("both raise", "mnnvl is null", "mnnvl raises")
_TP = (2, 4, 6, 8, 16, 32, 64, AnyOther(3))


def ask(sandbox: Sandbox) -> dict[str, Tree]:
    """Return this release's answers on the fused all-reduce."""
    vllm = Release(sandbox)
    names = choices_of(vllm.envs, _VARIABLE)
    backends = [None, *names, AnyOther("no-such-backend")]
    where = {"hisparse": NO_YES, "nodes": NO_YES, "group_nodes": NO_YES, "gpu": GPUS}
    return {
        "allreduce is fused by default": tree(
            vllm.is_fused_by_default,
            level=(0, 1, 2, AnyOther(3)),
            invariant=NO_YES,
            gpu=GPUS,
            dp=ONE_OR_MORE,
            pp=ONE_OR_MORE,
            usable=NO_YES,
        ),
        "allreduce runs unfused by default": tree(lambda: getattr(vllm.envs, "VLLM_ALLREDUCE_USE_FLASHINFER", False)),
        "allreduce limit": tree(vllm.limit, size_is_set=NO_YES, gpu=GPUS, tp=_TP),
        "allreduce backend names": " ".join(names),
        "allreduce first backend": tree(vllm.first_backend, backend=backends, **where),
        "allreduce across nodes": tree(vllm.across_nodes, backend=backends, **where),
        "allreduce needs multicast": tree(
            vllm.needs_multicast, first=("trtllm", AnyOther("mnnvl")), factory=_FACTORIES
        ),
        "allreduce without multicast": tree(vllm.without_multicast, factory=_FACTORIES, backend=backends, **where),
    }


@dataclasses.dataclass
class Cell:
    """One machine and launch."""

    backend: str | None = None
    hisparse: bool = False
    nodes: bool = False  # whether the deployment has several
    group_nodes: bool = False  # whether one TP group spans several
    gpu: tuple[int, int] = (9, 0)
    tp: int = 2
    size: float | None = 3  # a limit that is set, so that every GPU has one
    factory: str | None = None  # None where there is multicast


@dataclasses.dataclass
class Seen:
    """What the fusion pass did."""

    asked: list[str] = dataclasses.field(default_factory=list)  # the backends that FlashInfer was asked for
    made: list[Any] = dataclasses.field(default_factory=list)  # the workspaces that were not destroyed
    counted_nodes: bool = False
    outcome: str = "off"


class Release:
    """The all-reduce code of one release, loaded in the sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._platform = sandbox, Platform(sandbox)
        self._cell, self._seen, self._usable = Cell(), Seen(), True
        self._stand_in_for_the_machine()
        self.envs = sandbox.load("vllm.envs")
        self._pass_config = sandbox.load("vllm.config.compilation").PassConfig()
        levels = sandbox.find("OPTIMIZATION_LEVEL_TO_CONFIG =", "vllm/config/")
        self._levels = sandbox.load(levels).OPTIMIZATION_LEVEL_TO_CONFIG if levels else None
        sandbox.allow("vllm.distributed.device_communicators.all_reduce_utils")
        # Earlier releases keep their one workspace in the pass.
        self._workspaces = vars(sandbox.load(_WORKSPACES)) if sandbox.find("", _WORKSPACES.replace(".", "/")) else {}
        self._fresh = {name: value for name, value in self._workspaces.items() if name.startswith("_fi_ar")}
        self._fusion = self._load_the_pass()

    def is_fused_by_default(self, level: int, invariant: bool, gpu: Any, dp: int, pp: int, usable: bool) -> bool:
        if self._levels is None:
            return bool(self._pass_config.enable_fi_allreduce_fusion)
        self._platform.gpu, self._usable = gpu, usable
        set_variable("VLLM_BATCH_INVARIANT", invariant)
        default = self._levels[level]["compilation_config"]["pass_config"]["fuse_allreduce_rms"]
        is_fused = default(self._config(dp, pp)) if callable(default) else default
        set_variable("VLLM_BATCH_INVARIANT", None)
        return bool(is_fused)

    def limit(self, size_is_set: bool, gpu: Any, tp: int) -> str:
        """Return the largest all-reduce that is fused, in MiB."""
        cell = Cell(gpu=gpu, tp=tp, size=Cell.size if size_is_set else None)
        if not self.run(cell).asked:
            return "no entry"
        if hasattr(self._pass_config, "flashinfer_max_size"):
            limit = self._pass_config.flashinfer_max_size(tp) / _MIB
        else:
            limit = vars(self._fusion)["_FI_MAX_SIZES"][tp] / _MIB
        return "as set" if limit == cell.size else f"{limit:g}"

    def first_backend(self, **inputs: Any) -> str:
        """Where vLLM gives up at once across nodes, this is the backend that it tries on one."""
        cell = Cell(**inputs)
        asked = self.run(cell).asked or self.run(dataclasses.replace(cell, nodes=False, group_nodes=False)).asked
        return asked[0] if asked else "refused"

    def across_nodes(self, **inputs: Any) -> str:
        seen = self.run(Cell(**inputs))
        if not seen.asked:
            return seen.outcome
        if inputs["group_nodes"] and not seen.counted_nodes and "trtllm" in seen.asked:
            # Nothing stopped it, and only hardware could show what follows.
            return "tries trtllm" if seen.asked[0] == "trtllm" else "also tries trtllm"
        return "goes on"

    def needs_multicast(self, first: str, factory: str) -> bool:
        return self.run(Cell(backend=first, factory=factory)).outcome != "trtllm"

    def without_multicast(self, **inputs: Any) -> str:
        return self.run(Cell(**inputs)).outcome

    def run(self, cell: Cell) -> Seen:
        """Make the fusion pass, as a worker does at start-up."""
        self._cell, self._seen, self._platform.gpu = cell, Seen(), cell.gpu
        self._workspaces.update({name: {} if isinstance(value, dict) else value for name, value in self._fresh.items()})
        self._pass_config.fi_allreduce_fusion_max_size_mb = cell.size
        set_variable(_VARIABLE, cell.backend)
        try:
            getattr(self.envs, _VARIABLE, None)  # vLLM reads all its variables at start-up
            is_off = self._fusion.AllReduceFusionPass(self._config()).disabled
        except ValueError as error:
            if "multi-node" not in str(error) and _VARIABLE not in str(error):
                raise
            self._seen.outcome = "error"
            return self._seen
        if not is_off:
            workspace = self._seen.made[0]
            self._seen.outcome = "crash" if workspace.backend == "mnnvl" and not workspace.mc_ptr else workspace.backend
        return self._seen

    def _config(self, dp: int = 1, pp: int = 1) -> Any:
        sizes = {"tensor_parallel_size": self._cell.tp, "data_parallel_size": dp, "pipeline_parallel_size": pp}
        return SimpleNamespace(
            parallel_config=SimpleNamespace(**sizes),
            model_config=SimpleNamespace(get_hidden_size=lambda: 4096),
            compilation_config=SimpleNamespace(pass_config=self._pass_config),
            scheduler_config=SimpleNamespace(max_num_batched_tokens=8192),
            attention_config=SimpleNamespace(hisparse_config=True if self._cell.hisparse else None),
            speculative_config=None,
        )

    def _create_workspace(self, backend: str) -> Any:
        backend = "mnnvl" if backend == "auto" else backend  # as FlashInfer resolves it
        seen, factory = self._seen, self._cell.factory
        seen.asked.append(backend)
        if factory in ("both raise", f"{backend} raises"):
            raise RuntimeError("Device does not support multicasting")
        workspace = SimpleNamespace(backend=backend, mc_ptr=int(factory is None))
        workspace.destroy = lambda: seen.made.remove(workspace)
        seen.made.append(workspace)
        return workspace

    def _create_ipc_workspace(self, **sizes: Any) -> tuple[None, None]:
        """FlashInfer's first factory has only TRTLLM, and shares memory with no multicast."""
        self._seen.asked.append("trtllm")
        self._seen.made.append(SimpleNamespace(backend="trtllm"))
        return None, None

    def _count_nodes(self, are_several: bool) -> int:
        self._seen.counted_nodes = True
        return 2 if are_several else 1

    def _stand_in_for_the_machine(self) -> None:
        stand_in_for_pydantic(self._sandbox)
        self._sandbox.stand_in(
            "the nodes, and FlashInfer's factory of workspaces",
            create_allreduce_fusion_workspace=lambda **request: call_with_known(self._create_workspace, **request),
            is_mnnvl_fabric_supported=lambda device: self._cell.factory is None,
            all_ranks_support_mnnvl=lambda *arguments: self._cell.factory is None,
            has_flashinfer=lambda: self._usable,
            get_node_count=lambda: self._count_nodes(self._cell.nodes),
            _node_count=lambda group: self._count_nodes(self._cell.group_nodes),
            get_tensor_model_parallel_world_size=lambda: self._cell.tp,
            get_tp_group=lambda: SimpleNamespace(device_group="tp", cpu_group="tp"),
            get_current_vllm_config_or_none=self._config,
        )
        for namespace in ("vllm", "vllm_ir", "_C"):  # the compiled ops that the patterns name
            setattr(torch.ops, namespace, self._sandbox.placeholder(namespace))

    def _load_the_pass(self) -> Any:
        home = self._sandbox.find("class AllReduceFusionPass(", "vllm/compilation/")
        if home is None:
            raise NotApplicableError("this build has no `AllReduceFusionPass`")
        leave_out(self._sandbox, "torch._inductor", "torch._inductor.pattern_matcher")
        fusion = self._sandbox.load(home)
        fusion.flashinfer_comm = SimpleNamespace(
            trtllm_create_ipc_workspace_for_all_reduce_fusion=self._create_ipc_workspace
        )
        for name in vars(fusion):
            if name.endswith(("Pattern", "FusedAllReduceParams")):
                setattr(fusion, name, self._sandbox.placeholder("a pattern"))
        the_pass = fusion.AllReduceFusionPass
        the_pass.model_dtype, the_pass.device = torch.bfloat16, "cpu"
        the_pass.register_patterns = lambda fusion_pass: setattr(fusion_pass, "disabled", False)
        the_pass.dump_patterns = the_pass.__del__ = lambda *arguments: None
        return fusion
