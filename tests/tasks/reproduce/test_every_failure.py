"""Every reproducer does what it claims, and triage knows its real output."""

import pytest
from support import FOUNDING, causes, reproduced

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.tasks.reproduce.reproduction import recorded_reproduction

OTHERS = [failure for failure in all_failures() if failure.id not in FOUNDING]  # those have tests of their own
ON_CPU = [failure.id for failure in OTHERS if failure.scenario]
ON_GPU = [failure.id for failure in OTHERS if failure.gpu_scenario]
SILENT = [failure.id for failure in OTHERS if failure.is_silent]  # their output has no error to recognise


@pytest.fixture(scope="module")
def results():
    return reproduced(ON_CPU)


def output_of(run):
    return "\n".join([*run.log, run.error.traceback if run.error else "", "end of output"])


def assert_triage_tells_the_paths_apart(result):
    broken, fixed = result.runs
    assert (broken.outcome, fixed.outcome) == ("failure-seen", "healthy"), result.runs
    assert next(iter(causes(output_of(broken))), None) == (None if result.id in SILENT else result.id)
    assert causes(output_of(fixed)) == {}


@pytest.mark.parametrize("failure", ON_CPU)
def test_on_the_cpu(results, failure):
    assert_triage_tells_the_paths_apart(results[failure])
    error = results[failure].runs[0].error
    frames = [line for line in (error.traceback if error else "").splitlines() if line.startswith('  File "')]
    assert not (frames and frames[-1].startswith('  File "diagtools')), "our own code raised it"


@pytest.mark.parametrize("failure", ON_GPU)
def test_triage_knows_what_the_gpu_printed(failure):
    assert_triage_tells_the_paths_apart(recorded_reproduction(failure))
