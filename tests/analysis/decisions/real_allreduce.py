"""Run in a child: vLLM's own default for fusion, its fusion pass and its workspace code, over a grid.

The stand-in for FlashInfer's factory acts as the pinned release does without multicast.
"""

import itertools
import os
from types import SimpleNamespace as Names

import torch
from packaging.version import Version

from diagtools.engines.release_tables import pinned_flashinfer
from diagtools.upstream.observation import Observation, call_with_known

VARIABLE = "VLLM_FLASHINFER_ALLREDUCE_BACKEND"
GRID = {
    "capability": (80, 90, 100, 103, 107, 120),
    "tp": (1, 2, 4, 6, 8, 16),
    "others": ((1, 1), (2, 1), (1, 2)),  # DP and PP
    "nodes": (1, 2),
    "backend": (None, "auto", "mnnvl", "trtllm"),
    "multicast": (True, False),
}


def run(sandbox):
    """Return vLLM's outcome and size limit for each cell of the grid."""
    cell = Names()
    flashinfer = Version(pinned_flashinfer(sandbox._builds["vllm"].version))
    stand_in(sandbox, cell, flashinfer)
    sandbox.allow("vllm.envs")
    workspaces = sandbox.load("vllm.distributed.device_communicators.flashinfer_all_reduce")
    for namespace in ("vllm", "vllm_ir", "_C"):  # the compiled ops that the patterns name
        setattr(torch.ops, namespace, sandbox.placeholder(namespace))
    sandbox.allow("vllm.distributed.device_communicators.all_reduce_utils")
    fusion = sandbox.load("vllm.compilation.passes.fusion.allreduce_rms_fusion")
    fusion.flashinfer_comm, fusion._fused_ar_workspace_hidden_dim = Names(), lambda config: 4096
    fusion.FlashInferFusedAllReduceParams = lambda **sizes: None
    pass_config = sandbox.load("vllm.config.compilation").PassConfig()
    pass_config.fi_allreduce_fusion_max_size_mb = None
    is_on_by_default = sandbox.load("vllm.config.vllm").enable_allreduce_rms_fusion
    fresh = {name: value for name, value in vars(workspaces).items() if name.startswith("_fi_ar")}

    class Pass(fusion.AllReduceFusionPass):
        model_dtype = torch.bfloat16

        def register_patterns(self):
            self.disabled = False

        def dump_patterns(self, *arguments):
            pass

        def __del__(self):
            pass

    def outcome():
        vars(workspaces).update(
            {name: type(value)() if isinstance(value, dict) else value for name, value in fresh.items()}
        )
        os.environ.pop(VARIABLE, None)
        if cell.backend:
            os.environ[VARIABLE] = cell.backend
        sizes = dict(zip(("data_parallel_size", "pipeline_parallel_size"), cell.others, strict=True))
        config = Names(
            parallel_config=Names(tensor_parallel_size=cell.tp, **sizes),
            model_config=Names(get_hidden_size=lambda: 4096),
            compilation_config=Names(pass_config=pass_config),
            scheduler_config=Names(max_num_batched_tokens=8192),
        )
        try:
            disabled = not is_on_by_default(config) or Pass(config).disabled
        except ValueError as error:
            assert "multi-node" in str(error)
            return "error"
        if cell.asked[:1] == ["trtllm"] and cell.nodes > 1:
            return "unknown"  # nothing stopped it, and only hardware could show what follows
        if disabled:
            return "off"
        workspace = workspaces._fi_ar_workspace
        return "crash" if workspace.backend == "mnnvl" and not workspace.mc_ptr else workspace.backend

    cells = []
    for values in itertools.product(*GRID.values()):
        vars(cell).update(zip(GRID, values, strict=True), asked=[])
        limit = pass_config.flashinfer_max_size(cell.tp)
        cells.append([*values, outcome(), limit / 2**20 if limit else limit])
    return Observation("ran", observed={"cells": cells})


def stand_in(sandbox, cell, flashinfer):
    """Replace the machine and FlashInfer's workspace factory with stand-ins that read the current cell."""

    def create(backend):
        backend = "mnnvl" if backend == "auto" else backend
        cell.asked.append(backend)
        gives_null = Version("0.6.10") <= flashinfer < Version("0.6.15")
        if not cell.multicast and (flashinfer < Version("0.6.10") or (backend == "mnnvl" and not gives_null)):
            raise RuntimeError("Device does not support multicasting")
        return Names(backend=backend, mc_ptr=int(cell.multicast), destroy=lambda: None)

    group = Names(device_group="tp", cpu_group="tp")
    sandbox.stand_in(
        "the machine",
        create_allreduce_fusion_workspace=lambda **request: call_with_known(create, **request),
        TorchDistBackend=lambda group: None,
        is_mnnvl_fabric_supported=lambda device: cell.multicast,
        all_ranks_support_mnnvl=lambda *arguments: cell.multicast,
        has_flashinfer=lambda: True,  # which has a test of its own
        get_node_count=lambda: cell.nodes,
        _node_count=lambda group: cell.nodes,
        get_tensor_model_parallel_world_size=lambda: cell.tp,
        get_tp_group=lambda: group,
        get_current_vllm_config_or_none=lambda: None,
        FI_MNNVL_ALLREDUCE_MAX_SIZE_MB={},
        current_platform=sandbox.settings(
            "current_platform",
            is_cuda=lambda: True,
            get_device_capability=lambda: Names(to_int=lambda: cell.capability),
            is_device_capability=lambda wanted: wanted == cell.capability,
            is_device_capability_family=lambda wanted: wanted // 10 == cell.capability // 10,
            has_device_capability=lambda wanted: wanted <= cell.capability,
        ),
    )
