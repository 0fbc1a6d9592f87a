"""What advice names must exist in the released code that it is given for."""

# This shows that a name exists, and not that it helps. Names of NCCL, CUDA, Triton and docker are not checked.
import ast
import dataclasses
import functools
import re
from pathlib import Path

import pytest
from packaging.version import Version
from support import NEWEST, example, only_in_ci, released

import diagtools
from diagtools.analysis.matching.catalogue import all_failures
from diagtools.analysis.matching.findings import assessment_by
from diagtools.analysis.settings.changed import lacks_setting
from diagtools.analysis.settings.fit_advice import fitted_to_the_report
from diagtools.facts.fact import Fact, Place
from diagtools.rules.installation import prebuilt_kernels
from diagtools.upstream.package_index import Index
from diagtools.upstream.pip_config import read_pip_config

pytestmark = pytest.mark.newest_release

ENGINES = [
    *(("vllm", version) for version in ("0.8.5", "0.11.0", "0.19.1", NEWEST["vllm"])),
    *(("sglang", version) for version in ("0.4.6", "0.5.9", NEWEST["sglang"])),
]
FLASHINFER = [("flashinfer-python", version) for version in ("0.5.0", "0.6.14", NEWEST["flashinfer-python"])]
NAME = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]+|\b(?:VLLM|SGLANG|SGL)_[A-Z0-9_]*[A-Z0-9]\b")
CHOICE = re.compile(r"(?:--[a-z0-9-]+ |\b(?:VLLM|SGLANG)_\w+=)([A-Za-z]\w{2,})\b")
FLASHINFER_NAME = re.compile(r"\bFLASHINFER_[A-Z0-9_]+")
OF_PIP_OR_DOCKER = {"--index-url", "--privileged", "--shm-size", "--ipc", "https"}
# Their examples quote vLLM's own words, which no release of SGLang prints.
ONLY_VLLM_SAYS_IT = {
    "attention-sinks-unsupported",
    "device-side-assert",
    "engine-hang-watchdog",
    "free-memory-on-startup",
    "kv-cache-too-small",
}


@functools.cache
def words_of(project, version):
    build = released(project, version)
    paths = [path for path in build.paths if path.endswith(".py") and "/test/" not in path]
    return {word for path in paths for word in re.findall(r"[\w-]+", build.read(path))}


def has(project, version, name):
    """A flag is mostly made from the name of a field."""
    field = name.removeprefix("--").removeprefix("no-").replace("-", "_")
    return bool({name, field} & words_of(project, version))


@functools.cache
def report_of(failure_id):
    return diagtools.diagnose(example(failure_id)).report


def with_packages(report, packages):
    system = dataclasses.replace(report.system, packages=packages)
    return dataclasses.replace(report, environments=(dataclasses.replace(report.environment, system=system),))


def on_release(report, project, version):
    packages = {**report.system.packages, project: Fact(version, Place("report", 1))}
    if project == "flashinfer-python":
        return with_packages(report, packages)
    packages.pop("sglang" if project == "vllm" else "vllm", None)
    return dataclasses.replace(with_packages(report, packages), engine=project)


def advised(project, version):
    """Each example is moved to that release. A sentence that sends the reporter to another one is left out."""
    for failure in all_failures():
        if project == "sglang" and failure.id in ONLY_VLLM_SAYS_IT:
            continue
        report = on_release(report_of(failure.id), project, version)
        assessment = assessment_by(failure, report)
        for sentence in fitted_to_the_report(assessment.advice, report) if assessment else ():
            if not re.search(r"[Uu]pgrade|has no `", sentence):
                yield failure.id, " ".join(re.findall("`(.*?)`", sentence))


@functools.cache
def strings_of_the_rules():
    """Also of the branches that no example takes."""
    package = Path(diagtools.__file__).parent
    paths = [*package.glob("failures/*/rule.py"), *package.glob("analysis/conditions/*.py")]
    paths += [*package.glob("rules/*.py"), *package.glob("analysis/clues/*.py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]
    return "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


@pytest.mark.parametrize(("engine", "version"), ENGINES)
@only_in_ci
def test_the_engine_has_each_flag_variable_and_choice(engine, version):
    named = {(id, name) for id, code in advised(engine, version) for name in NAME.findall(code) + CHOICE.findall(code)}
    assert len(named) > 15
    assert not {(id, name) for id, name in named if name not in OF_PIP_OR_DOCKER and not has(engine, version, name)}


@pytest.mark.parametrize(("project", "version"), FLASHINFER)
@only_in_ci
def test_flashinfer_has_each_variable(project, version):
    named = {name for _, code in advised(project, version) for name in FLASHINFER_NAME.findall(code)}
    assert named and not {name for name in named if not has(project, version, name)}


def test_no_rule_names_what_no_release_has():
    starts_of_names = {"VLLM_USE_FLASHINFER_MOE"}
    names = set(NAME.findall(strings_of_the_rules())) - OF_PIP_OR_DOCKER - starts_of_names
    assert len(names) > 40 and not {name for name in names if not any(has(*one, name) for one in ENGINES)}
    names = set(FLASHINFER_NAME.findall(strings_of_the_rules()))
    assert not {name for name in names if not any(has(*one, name) for one in FLASHINFER + ENGINES)}


@pytest.mark.parametrize(("engine", "version"), [one for one in ENGINES if one[0] == "vllm"])
def test_a_variable_is_called_missing_exactly_where_the_source_lacks_it(engine, version):
    for name in set(re.findall(r"`(VLLM_[A-Z0-9_]*[A-Z0-9])\b", strings_of_the_rules())):
        assert lacks_setting(engine, Version(version), name) != has(engine, version, name), name


@pytest.mark.parametrize("version", ["0.5.0", "0.6.13", "0.6.14", "0.6.16", "0.6.17", NEWEST["flashinfer-python"]])
def test_the_way_to_flashinfers_cubins_exists(version):
    report = dataclasses.replace(report_of("cuda-oom"), engine=None)
    advice = prebuilt_kernels(report, "flashinfer-cubin", version)
    assert ("flashinfer download-kernels" in advice) == has("flashinfer-python", version, "download-kernels")
    if "pip install" in advice:
        on_the_index, problem = Index(read_pip_config()).wheels("flashinfer-cubin")
        if problem:
            pytest.skip(problem)
        assert (Version(version) in on_the_index) == ("--index-url" not in advice)


@pytest.mark.parametrize("version", ["0.19.1", "0.31.0", "0.32.0", NEWEST["vllm"]])
def test_vllm_is_asked_to_download_kernels_where_it_can(version):
    advice = prebuilt_kernels(on_release(report_of("cuda-oom"), "vllm", version), "flashinfer-cubin", "0.6.13")
    assert ("vllm download-kernels" in advice) == has("vllm", version, "download-kernels")
