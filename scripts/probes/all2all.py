"""Run vLLM's parallel options and its communicator, to see which all-to-all backend they set up."""

from __future__ import annotations

import dataclasses
import itertools
import re
import typing
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

from diagtools.engines.decision_table import Tree
from diagtools.harness.sandbox import Sandbox
from diagtools.upstream.observation import call_with_known
from scripts.probes.grid import NO_YES, ONE_OR_MORE, AnyOther, tree
from scripts.probes.machine import Platform, choices_of, clear_caches, set_variable, stand_in_for_pydantic, validated

_VARIABLE = "VLLM_ALL2ALL_BACKEND"
_BOARDS = {"rack": ("arm", (10, 0)), "HGX": ("x86", (10, 0)), "other": ("x86", (9, 0))}
_TWO_NAMES = ("deepep_high_throughput", "deepep_low_latency")  # every release has these
_COMMUNICATORS = "vllm.distributed.device_communicators"


def ask(sandbox: Sandbox) -> dict[str, Tree]:
    """Return this release's answers on the all-to-all backend."""
    vllm = _Release(sandbox)
    names = vllm.names()
    ordinary = AnyOther(_TWO_NAMES[0])  # so that a tree names only the backends that differ from it
    current = [name for name in names if vllm.successor(name) == "none"]
    return {
        "all2all setting": tree(vllm.setting_that_counts, flag=NO_YES, variable=NO_YES),
        "all2all default": vllm.default(),
        "all2all names": " ".join(names),
        "all2all name is checked at start": tree(lambda: bool(vllm.declared_names())),
        "all2all is used": tree(vllm.is_used, pcp=ONE_OR_MORE, ep=NO_YES, dp=ONE_OR_MORE, tp=ONE_OR_MORE),
        "all2all successor": tree(vllm.successor, asked=[*names, ordinary]),
        "all2all backend": tree(
            vllm.changed_to,
            asked=[*current, ordinary],
            ep=NO_YES,
            elastic=NO_YES,
            board=list(_BOARDS),
            nodes=ONE_OR_MORE,
        ),
    }


class _Release:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._platform = sandbox, Platform(sandbox)
        self._config = sandbox.settings("vllm_config")
        stand_in_for_pydantic(sandbox)
        sandbox.stand_in(
            "the machine, with FlashInfer",
            get_current_vllm_config=lambda: self._config,
            get_current_vllm_config_or_none=lambda: self._config,
            CpuArchEnum=SimpleNamespace(ARM="arm", X86="x86"),
            cuda_device_count_stateless=self._platform.device_count,
            get_open_ports_list=lambda count: list(range(count)),
            has_flashinfer_nvlink_one_sided=lambda: True,
            is_nixl_available=lambda: True,
        )
        vars(self._platform)["check_and_update_eplb_config"] = lambda config: None
        self._envs = sandbox.load("vllm.envs")
        self._parallel = sandbox.load("vllm.config.parallel")
        self._fields = {field.name: field for field in dataclasses.fields(self._parallel.ParallelConfig)}
        self._has_flag = "all2all_backend" in self._fields
        base = sandbox.load(f"{_COMMUNICATORS}.base_device_communicator")
        base.dist = Mock(get_world_size=lambda group=None: 1)
        self._communicator = sandbox.load(f"{_COMMUNICATORS}.cuda_communicator").CudaCommunicator

    def declared_names(self) -> list[str]:
        """Return the names that the flag's type or the variable allows. The first releases declare none."""
        if not self._has_flag:
            return choices_of(self._envs, _VARIABLE)
        parts = typing.get_args(self._fields["all2all_backend"].type)
        return list(typing.get_args(parts[0]) or parts)  # some have `Literal[...] | None`

    def names(self) -> list[str]:
        if declared := self.declared_names():
            return sorted(declared)
        words = [word for word in self._communicator.__init__.__code__.co_consts if isinstance(word, str)]
        return sorted(word for word in words if self._backend(word) != "error")

    def default(self) -> str:
        set_variable(_VARIABLE, None)
        by_flag = self._fields["all2all_backend"].default if self._has_flag else None
        return str(by_flag or getattr(self._envs, _VARIABLE))

    def setting_that_counts(self, flag: bool, variable: bool) -> str:
        if flag and not self._has_flag:
            return "no such flag"
        by_flag, by_variable = _TWO_NAMES
        options = self._options(by_flag if flag else None, by_variable if variable else None)
        return {by_flag: "flag", by_variable: "variable"}.get(self._name_in(options), "neither")

    def is_used(self, pcp: int, ep: bool, dp: int, tp: int) -> bool:
        options = self._options(None, None)
        options.prefill_context_parallel_size, options.enable_expert_parallel = pcp, ep
        options.data_parallel_size, options.tensor_parallel_size = dp, tp
        return self._communicate(options).all2all_manager is not None

    def successor(self, asked: str) -> str:
        """Return the backend that an old name means on any machine."""
        first, *others = {self._backend(asked, ep, board=board) for ep, board in itertools.product(NO_YES, _BOARDS)}
        return "none" if others or first in (asked, "error") else first

    def changed_to(self, asked: str, **cell: Any) -> str:
        backend = self._backend(asked, **cell)
        return "as asked" if backend == asked else backend

    def _backend(self, asked: str, ep: bool = True, elastic: bool = False, board: str = "other", nodes: int = 1) -> str:
        self._platform.cpu, self._platform.gpu = _BOARDS[board]
        clear_caches(self._parallel)
        options = self._options(
            asked if self._has_flag else None,
            None if self._has_flag else asked,
            data_parallel_size=2,
            data_parallel_size_local=2 // nodes,
            nnodes=nodes,
            enable_expert_parallel=ep,
            # vLLM has elastic expert parallelism only with load balancing, which needs expert parallelism.
            enable_elastic_ep=elastic and ep,
            enable_eplb=elastic and ep,
        )
        self._sandbox.log.clear()
        try:
            self._communicate(options)
        except ValueError as error:
            if "Unknown all2all backend" not in str(error):
                raise
            return "error"
        renamed = re.search(r"renamed to\W+(\w+)", " ".join(self._sandbox.log))
        return renamed[1] if renamed else self._name_in(options)

    def _options(self, flag: str | None, variable: str | None, **values: Any) -> Any:
        set_variable(_VARIABLE, variable)
        if flag:
            values["all2all_backend"] = flag
        known = {name: value for name, value in values.items() if name in self._fields}
        return validated(self._parallel.ParallelConfig(distributed_executor_backend="mp", **known))

    def _name_in(self, options: Any) -> str:
        return str(options.all2all_backend if self._has_flag else getattr(self._envs, _VARIABLE))

    def _communicate(self, options: Any) -> Any:
        self._config.parallel_config = options
        return call_with_known(
            self._communicator,
            cpu_group=Mock(rank=lambda: 0, size=lambda: 1),
            unique_name="ep:0",
            global_ranks=[0],
            global_world_size=1,
            use_all2all=getattr(options, "use_all2all", None),
        )
