"""A report's packages against a release's requirements."""

import pytest
from support import dump

import diagtools

FRAME = '  File "/venv/site-packages/{}/x.py", line 1, in f\n    g()\n'


def report(packages, version="0.2.0", through=(), message="no", **machine):
    """Return a report with these packages, whose traceback passes through the modules in `through`."""
    listed = "".join(f"[pip3] {package}\n" for package in packages)
    frames = "".join(map(FRAME.format, through))
    text = dump(version, **machine).replace("vLLM Version", listed + "vLLM Version")
    return f"{text}Traceback (most recent call last):\n{frames}ImportError: {message}\n"


def skew(text):
    """Return each mismatched package of a report, with where the error shows it."""
    return [(one.package, one.seen_in) for one in diagtools.find_leads(diagtools.diagnose(text)).skew]


def test_the_mismatch_that_the_traceback_passes_through_comes_first(index):
    index.publish("0.2.0", {}, ["numpy<2", "triton==3.0", "PyZMQ>=26", "transformers<5", "torch==2.8.0", "ray>=2"])
    packages = ["numpy==2.1", "triton==3.1", "pyzmq==25.0", "transformers==5.0.0"]
    found = skew(report(packages, through=["transformers", "zmq", "torch"], message="cannot import 'x' from 'triton'"))
    assert found == [("pyzmq", "traceback"), ("transformers", "traceback"), ("triton", "message"), ("numpy", None)]


@pytest.mark.parametrize(
    ("requirement", "python", "counts"),
    [
        ('numpy<2; python_version < "3.12"', "3.11.2", True),
        ('numpy<2; python_version < "3.12"', "3.12.3", False),
        ('numpy<2; python_version < "3.12"', "", False),
        ('numpy<2; platform_machine == "aarch64"', "3.12.3", False),
        ('numpy<2; platform_machine == "x86_64" and sys_platform == "linux"', "3.12.3", True),
        ('numpy<2; extra == "audio"', "3.12.3", False),
        ('numpy<2; extra == "flashinfer"', "3.12.3", True),
        ("numpy (>=2.1.0rc1)", "3.12.3", False),
        ("numpy 2 or so", "3.12.3", False),
    ],
)
def test_markers_and_extras_are_judged_for_the_reporters_machine(index, requirement, python, counts):
    index.publish("0.2.0", {}, [requirement])
    expected = [("numpy", None)] if counts else []
    assert skew(report(["numpy==2.1.0rc2"], python=python)) == expected


def test_any_extra_counts_once_the_traceback_passes_through_its_package(index):
    index.publish("0.2.0", {}, ['librosa>=1; extra == "audio"'])
    assert skew(report(["librosa==0.9"], through=["librosa"])) == [("librosa", "traceback")]


def test_a_dev_build_is_skewed_only_by_what_no_release_near_it_accepts(index):
    index.publish("0.2.0", {}, ["numpy<2", "transformers<5", "torch==2.7.0"])
    index.publish("0.3.0", {}, ["numpy>=2", "transformers<5", "torch==2.9.0"])
    assert skew(report(["numpy==2.1", "transformers==5.0.0"], "0.2.1.dev4")) == [("transformers", None)]


def test_the_cuda_wheels_torch_says_nothing_of_a_rocm_build(index):
    index.publish("0.2.0", {}, ["torch==2.9.0"])
    assert skew(report([])) == [("torch", None)]
    assert skew(report([], gpu="AMD Instinct MI300X")) == []
