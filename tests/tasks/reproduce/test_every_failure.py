"""Every reproducer does what it claims, and triage knows its real output."""

import pytest
from support import FOUNDING, causes, released

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import recorded_reproduction
from diagtools.tasks.reproduce.run_scenarios import run_plan

OTHERS = [failure for failure in all_failures() if failure.id not in FOUNDING]  # those have tests of their own
ON_CPU = [failure.id for failure in OTHERS if failure.scenario]
ON_GPU = [failure.id for failure in OTHERS if failure.gpu_scenario]


@pytest.fixture(scope="module")
def results():
    plan = Plan.checked(ON_CPU)
    for failure in plan.failures:
        for _, releases in plan.paths(failure):
            for release in releases.items():
                released(*release)
    return {result.id: result for result in run_plan(plan, redact=True, progress=False)}


def output_of(run):
    return "\n".join([*run.log, run.error.traceback if run.error else "", "end of output"])


def assert_triage_tells_the_paths_apart(result):
    broken, fixed = result.runs
    assert (broken.outcome, fixed.outcome) == ("failure-seen", "healthy"), result.runs
    assert next(iter(causes(output_of(broken))), None) == result.id
    assert causes(output_of(fixed)) == {}


@pytest.mark.parametrize("failure", ON_CPU)
def test_on_the_cpu(results, failure):
    assert_triage_tells_the_paths_apart(results[failure])
    error = results[failure].runs[0].error
    frames = [line for line in (error.traceback if error else "").splitlines() if line.startswith('  File "')]
    assert not (frames and frames[-1].startswith('  File "diagtools')), "our own code raised it"


@pytest.mark.parametrize("failure", ON_GPU)
def test_recorded_on_a_gpu(failure):
    assert_triage_tells_the_paths_apart(recorded_reproduction(failure))
