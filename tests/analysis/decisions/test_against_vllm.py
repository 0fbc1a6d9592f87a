"""Our traces against vLLM's own code, on every cell of a grid."""

import ast
import contextlib
import dataclasses
import functools
import itertools
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import NEWEST, released

from diagtools.analysis.decisions import allreduce, attention
from diagtools.analysis.decisions.decide import decide
from diagtools.analysis.matching.findings import find_failures
from diagtools.facts.fact import Fact, Place, absent
from diagtools.facts.launch import Launch
from diagtools.facts.report import Report
from diagtools.facts.system import Environment, Gpu, System
from diagtools.tasks.reproduce.worker_process import Worker

pytestmark = pytest.mark.newest_release

# One from each row of the backend table, and those where the default for fusion changed.
RELEASES = ["0.17.0", "0.19.0", "0.23.0", "0.24.0", "0.25.1", "0.26.0", "0.27.0", NEWEST["vllm"]]


@pytest.fixture(scope="module")
def real():
    """Give a function that runs a script on a release of vLLM, and returns the cells of its grid."""
    with contextlib.closing(Worker(sys.executable)) as worker:

        def cells(script, version):
            build = dataclasses.asdict(released("vllm", version))
            answer = worker.run({"script": str(Path(__file__).with_name(script)), "builds": [build], "time_limit": 200})
            if answer.get("outcome") == "not-run":
                pytest.skip(answer["reason"])
            assert answer.get("outcome") == "healthy", (answer.get("error") or {}).get("traceback", answer)
            return answer["observed"]["cells"]

        yield cells


def stated(value):
    """Return a fact that the report states."""
    return Fact(str(value), Place("grid", 1))


def report(version, capability, multicast=True, **settings):
    """Return a report of this vLLM on 32 GPUs, launched with these settings."""
    details = {"compute_capability": stated(f"{capability // 10}.{capability % 10}"), "multicast": stated(multicast)}
    packages = {"vllm": stated(version), **({"flashinfer-python": stated("0.3.1")} if version == "0.11.0" else {})}
    system = System(packages=packages, gpus=tuple(Gpu(index, "GPU", details=details) for index in range(32)))
    launch = Launch("vllm serve", {name: stated(value) for name, value in settings.items() if value is not None})
    return Report(engine="vllm", platform="cuda", environments=(Environment(system),), launches=(launch,))


@pytest.mark.parametrize("version", RELEASES)
def test_allreduce(real, version):
    cells = real("real_allreduce.py", version)
    assert len(cells) == 1728 and len({cell[-2] for cell in cells}) >= 4
    for capability, tp, (dp, pp), nodes, backend, multicast, outcome, limit in cells:
        facts = report(
            version,
            capability,
            multicast,
            tensor_parallel_size=tp,
            data_parallel_size=dp,
            pipeline_parallel_size=pp,
            nnodes=nodes * dp * pp if nodes > 1 else 1,  # so that each TP group spans two
            VLLM_FLASHINFER_ALLREDUCE_BACKEND=backend,
        )
        assumed = {"multicast": allreduce.Input("multicast", stated(multicast), (multicast,))}
        decision = decide(allreduce.CHOICE, facts, assumed)
        where = (capability, tp, dp, pp, nodes, backend, multicast)
        assert decision.possible == (outcome,), where
        if step := decision.step("limit"):
            assert step.value == (f"{limit:g} MiB" if limit else "no entry"), where
        if nodes == 1 and capability == 90:
            assert ("mnnvl-null-multicast" in [found.id for found in find_failures(facts)]) == (outcome == "crash"), (
                where
            )


@pytest.mark.parametrize("version", ["0.11.0", "0.11.1"])
def test_block_size_and_trtllm(real, version):
    patterns = {
        attention.BOTH: [True] * 4,
        attention.NO: [False] * 4,
        attention.SMALL: [True, False, True, False],
        attention.SMALL_PREFILL: [True, False, True, True],
        attention.DECODE: [False, False, True, True],
    }
    cells = real("real_attention.py", version)
    assert len(cells) == 144
    for capability, tp, cache, forced, speculative, block, page, trtllm in cells:
        settings = {"VLLM_ATTENTION_BACKEND": "FLASHINFER", "speculative_config.num_speculative_tokens": speculative}
        settings |= {"model": "Qwen3-Next", "tensor_parallel_size": tp, "kv_cache_dtype": cache}
        facts = report(version, capability, VLLM_USE_TRTLLM_ATTENTION=forced, **settings)
        steps = {step.id: step.value for step in decide(attention.CHOICE, facts).steps}
        ours = (int(steps["block"]), int(steps["page"].partition(",")[0]), patterns[steps["trtllm"]])
        assert ours == (block, page, trtllm), (capability, tp, cache, forced, speculative)
        assert ("trtllm-page-size" in [found.id for found in find_failures(facts)]) == (any(trtllm) and page > 128)


@pytest.mark.parametrize("version", ["0.17.0", "0.26.0", NEWEST["vllm"]])
@pytest.mark.parametrize(("cubin", "nvcc"), list(itertools.product([True, False], repeat=2)))
def test_whether_an_installed_flashinfer_is_used(version, cubin, nvcc):
    """The grid above has it in use. This runs vLLM's own test of that."""
    source = ast.parse(released("vllm", version).read("vllm/utils/flashinfer.py"))
    functions = [node for node in source.body if getattr(node, "name", "").startswith("has_flashinfer")]
    importable = {"flashinfer": True, "flashinfer_cubin": cubin or None}
    on_path = {"nvcc": nvcc or None, "ninja": True}
    names = {
        "functools": functools,
        "logger": Mock(),
        "envs": Mock(VLLM_HAS_FLASHINFER_CUBIN=False),
        "importlib": Mock(util=Mock(find_spec=importable.get)),
        "shutil": Mock(which=on_path.get),
        "_flashinfer_nvcc_path": lambda: on_path["nvcc"],
    }
    exec(compile(ast.Module(functions, []), "flashinfer.py", "exec"), names)

    facts = report(version, 90, tensor_parallel_size=2)
    compiler = stated("12.9") if nvcc else absent("not found")
    system = dataclasses.replace(
        facts.system,
        packages={**facts.system.packages, **({"flashinfer-cubin": stated("0.6.0")} if cubin else {})},
        absent_packages=() if cubin else ("flashinfer-cubin",),
        nvcc=compiler,
        details={"flashinfer_nvcc": compiler},
    )
    facts = dataclasses.replace(facts, environments=(Environment(system),))
    assert (decide(allreduce.CHOICE, facts).outcome != "off") == names["has_flashinfer"]()
