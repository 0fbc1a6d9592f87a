"""An environment for another Python of this machine, built by the real uv from wheels that are made here."""

import sys
import time
import zipfile
from pathlib import Path

import pytest

from diagtools.engines.registry import SERVERS
from diagtools.tasks.replay.run.missing_bytecode import bytecode_folder, compile_for_next_run
from diagtools.tasks.replay.sandbox.confined_run import confined
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment import interpreter, left_out, release_environment, shared_torch
from diagtools.upstream.environment.python_copy import python_copy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a replay needs Linux")
OURS = interpreter.own_interpreter().minor


def write_wheel(folder, name, version, *metadata, python=None):
    about, tag = f"{name}-{version}.dist-info", f"py{(python or '3').replace('.', '')}-none-any".replace("py31", "cp31")
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        wheel.writestr(f"{about}/METADATA", "\n".join([*head, *metadata]))
        wheel.writestr(f"{about}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}")
        wheel.writestr(f"{about}/RECORD", "")
        wheel.writestr(f"{name}/__init__.py", f"BUILT_FOR = {python!r}\n")


def write_torch(folder, python):
    write_wheel(folder, "torch", f"{shared_torch.TORCH}+cpu", python=python)


@pytest.fixture
def build(offline, monkeypatch, tmp_path):
    pytest.importorskip("uv")
    write_torch(tmp_path, OURS)
    write_wheel(tmp_path, "torchvision", shared_torch._TORCHVISION)
    write_wheel(tmp_path, "triton", shared_torch._TRITON)
    write_wheel(tmp_path, "helper", "1.0")
    write_wheel(tmp_path, "vllm", "0.26.0", "Requires-Dist: helper")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(release_environment, "TORCH_REQUIREMENTS", ())
    monkeypatch.setattr(left_out, "BROUGHT_IN", ())
    return lambda python: release_environment.release_environment(
        SERVERS["vllm"],
        python_copy("vllm", "0.26.0", progress=False),
        {},
        with_flashinfer=False,
        progress=False,
        python=python,
    )


@pytest.fixture
def theirs(build):
    for minor in sorted({"3.10", "3.11", "3.12", "3.13"} - {OURS}):
        try:
            return interpreter.find_interpreter(minor).minor
        except UnavailableError:
            continue
    return pytest.skip("this machine has one Python")


def test_it_is_built_for_their_python_and_runs_on_it(build, theirs, tmp_path):
    write_torch(tmp_path, theirs)
    write_wheel(tmp_path, "backport", "1.0", python=theirs)
    write_wheel(
        tmp_path, "vllm", "0.26.0", "Requires-Dist: helper", f"Requires-Dist: backport; python_version=='{theirs}'"
    )
    environment = build(f"{theirs}.4")
    assert (environment.python, environment.why_other_python) == (theirs, None)
    assert "backport" in environment.packages and "backport" not in build(None).packages

    home = tmp_path / "home"
    home.mkdir()
    script = f"import sys; sys.path += {environment.path}; import ssl, torch; print(torch.BUILT_FOR, sys.version)"
    command = [environment.interpreter, "-I", "-S", "-c", script]
    with (
        (home / "log").open("wb") as log,
        confined(command, {}, home=home, folder=home, readable=environment.readable, log=log) as run,
    ):
        assert run.read_line(30).startswith(f"{theirs} {theirs}.")

    source = Path(environment.path[0], "vllm/__init__.py")
    compile_for_next_run([str(source)], environment)
    assert [file.suffix for file in bytecode_folder().iterdir()] == [f".cpython-{theirs.replace('.', '')}"]


def test_a_torch_that_is_not_there_is_looked_for_once_a_day(build, theirs, tmp_path, monkeypatch):
    environment = build(theirs)
    assert environment.python == OURS and f"for Python {theirs}" in environment.why_other_python
    write_torch(tmp_path, theirs)
    assert build(theirs) == environment
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert build(theirs).python == theirs


@pytest.mark.parametrize(
    ("metadata", "why"), [(f"Requires-Python: =={OURS}.*", "needs Python"), ("Requires-Dist: narrow", "No solution")]
)
def test_a_release_that_cannot_run_on_theirs_runs_on_ours(build, theirs, tmp_path, metadata, why):
    write_torch(tmp_path, theirs)
    write_wheel(tmp_path, "narrow", "1.0", python=OURS)
    write_wheel(tmp_path, "vllm", "0.26.0", "Requires-Dist: helper", metadata)
    environment = build(theirs)
    assert environment.python == OURS and why in environment.why_other_python


def test_a_release_that_cannot_run_on_ours_runs_on_theirs(build, theirs, tmp_path):
    write_torch(tmp_path, theirs)
    write_wheel(tmp_path, "vllm", "0.26.0", "Requires-Dist: helper", f"Requires-Python: =={theirs}.*")
    assert build(theirs).python == theirs
    with pytest.raises(UnavailableError, match="needs Python"):
        build(None)


@pytest.mark.parametrize(("python", "why"), [("3.99", "no Python 3.99"), ("3.9", "or later"), ("../x", "or later")])
def test_a_python_that_cannot_be_had_gives_our_own_environment(build, python, why):
    environment = build(python)
    assert (environment.interpreter, environment.path) == (sys.executable, build(None).path)
    assert why in environment.why_other_python
