"""Our traces against vLLM's own code, from start to end. tests/scripts holds their table to that code."""

import contextlib
import dataclasses
import sys
from pathlib import Path

import pytest
from packaging.version import Version
from support import NEWEST, released

from diagtools.analysis.decisions import allreduce, attention
from diagtools.analysis.decisions.decide import decide
from diagtools.analysis.matching.findings import find_failures
from diagtools.engines.decision_table import look_up
from diagtools.facts.fact import Fact, Place, absent
from diagtools.facts.launch import Launch
from diagtools.facts.report import Report
from diagtools.facts.system import Environment, Gpu, System
from diagtools.tasks.reproduce.worker_process import Worker

pytestmark = pytest.mark.newest_release


@pytest.fixture(scope="module")
def real():
    """Give a function that runs a script on a release of vLLM, and returns the cells of its grid."""
    with contextlib.closing(Worker(sys.executable)) as worker:

        def cells(script, version, **settings):
            build = dataclasses.asdict(released("vllm", version))
            job = {"script": str(Path(__file__).with_name(script)), "builds": [build], "settings": settings}
            answer = worker.run({**job, "time_limit": 200})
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


@pytest.mark.parametrize(("version", "factory"), [("0.26.0", "mnnvl is null"), (NEWEST["vllm"], "mnnvl raises")])
def test_allreduce(real, version, factory):
    cells = real("real_allreduce.py", version, factory=factory)
    assert len(cells) == 108 and len({cell[-1] for cell in cells}) >= 4
    for *where, outcome in cells:
        capability, tp, several, backend, multicast = where
        settings = {"nnodes": 2 if several else 1, "VLLM_FLASHINFER_ALLREDUCE_BACKEND": backend}
        facts = report(version, capability, multicast, tensor_parallel_size=tp, **settings)
        assumed = {"multicast": allreduce.Input("multicast", stated(multicast), (multicast,))}
        assert decide(allreduce.CHOICE, facts, assumed).possible == (outcome,), where
        if not several and capability == 90:
            found = [finding.id for finding in find_failures(facts)]
            assert ("mnnvl-null-multicast" in found) == (outcome == "crash"), where


def test_a_gpu_that_the_probes_did_not_try_is_unknown():
    decision = decide(allreduce.CHOICE, report("0.26.0", 130, tensor_parallel_size=2))
    assert decision.outcome == "unknown"
    assert "We have not run vLLM's code with `13.0` as the compute capability." in decision.notes


@pytest.mark.parametrize("version", ["0.11.0", "0.11.1"])
def test_block_and_page(real, version):
    cells = real("real_block.py", version)
    assert len(cells) == 48
    for *where, block, page in cells:
        capability, tp, cache, speculative = where
        settings = {"VLLM_ATTENTION_BACKEND": "FLASHINFER", "speculative_config.num_speculative_tokens": speculative}
        settings |= {"model": "Qwen3-Next", "tensor_parallel_size": tp, "kv_cache_dtype": cache}
        facts = report(version, capability, **settings)
        steps = {step.id: step.value for step in decide(attention.CHOICE, facts).steps}
        assert (int(steps["block"]), int(steps["page"].partition(",")[0])) == (block, page), where
        found = [finding.id for finding in find_failures(facts)]
        assert ("trtllm-page-size" in found) == (capability == 100 and page > 128), where


@pytest.mark.parametrize("version", ["0.17.0", "0.26.0", NEWEST["vllm"]])
@pytest.mark.parametrize("nvcc", [True, False])
@pytest.mark.parametrize("cubin", [True, False])
def test_whether_an_installed_flashinfer_is_used(version, cubin, nvcc):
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
    answer = look_up("flashinfer is used", Version(version), cubin=cubin, nvcc="PATH" if nvcc else "nowhere")
    assert (decide(allreduce.CHOICE, facts).outcome != "off") == (answer == "yes")
