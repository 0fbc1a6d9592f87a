"""An environment, built by the real uv from wheels that are made here."""

import base64
import hashlib
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import diagtools
from diagtools.engines.registry import SERVERS
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment import left_out, release_environment
from diagtools.upstream.environment.python_copy import python_copy

ENGINE_NEEDS = ("helper>=1,<3", "torch==2.9.0", "nvidia-cutlass-dsl==4.5.2", "direct @ https://host.example/d.whl")


def write_wheel(folder, name, version, requires=(), files=()):
    about = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{about}/METADATA", "\n".join([*metadata, *(f"Requires-Dist: {r}" for r in requires)]))
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        source = f"NAME = '{name}'\n".encode()
        checksum = base64.urlsafe_b64encode(hashlib.sha256(source).digest()).decode().rstrip("=")
        wheel.writestr(f"{name}/__init__.py", source)
        wheel.writestr(f"{about}/RECORD", f"{name}/__init__.py,sha256={checksum},{len(source)}\n")
        for path in files:
            wheel.writestr(path, "")


@pytest.fixture
def build(offline, monkeypatch, tmp_path):
    pytest.importorskip("uv")
    write_wheel(tmp_path, "vllm", "0.26.0", ENGINE_NEEDS, ["vllm/_C.abi3.so", "../outside.py"])
    for name, version in [("helper", "1.0"), ("helper", "2.0"), ("helper", "3.0"), ("stranger", "1.0")]:
        write_wheel(tmp_path, name, version)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(release_environment, "shared_torch", lambda python, progress: tmp_path / "torch")
    monkeypatch.setattr(release_environment, "TORCH_REQUIREMENTS", ())
    monkeypatch.setattr(left_out, "BROUGHT_IN", ())
    return lambda **reported: release_environment.release_environment(
        SERVERS["vllm"], python_copy("vllm", "0.26.0", progress=True), reported, with_flashinfer=False, progress=True
    )


def test_it_holds_the_requirements_and_no_kernel_and_is_announced_once(build, offline, capsys):
    environment = build()
    assert environment.packages == {"vllm": "0.26.0", "helper": "2.0"}
    assert (environment.compiled_modules, environment.missing_modules) == (("vllm._C",), ("cuda", "cutlass"))
    assert not [*offline.rglob("*.so"), *offline.rglob("outside.py")]
    assert "Fetching what vllm 0.26.0 requires: up to 0 MB" in capsys.readouterr().err
    assert build() == environment and capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("reported", "installed", "skew", "unmet"),
    [("1.0", "1.0", {}, {}), ("3.0", "3.0", {"helper": "3.0"}, {}), ("9.0", "2.0", {}, {"helper": "9.0"})],
)
def test_a_report_chooses_versions_and_adds_no_package(build, reported, installed, skew, unmet):
    environment = build(helper=reported, stranger="1.0")
    assert environment.packages == {"vllm": "0.26.0", "helper": installed}
    assert (environment.skew, environment.unmet) == (skew, unmet)


def test_a_pinned_beta_that_is_gone_gives_way_to_its_release(build, tmp_path):
    write_wheel(tmp_path, "vllm", "0.26.0", ["helper==1.0b15"])
    environment = build()
    assert (environment.packages["helper"], environment.unmet) == ("1.0", {"helper": "1.0b15"})


def contents(environment):
    files = [file for folder in environment.path for file in Path(folder).rglob("*") if file.is_file()]
    return {file: file.read_bytes() for file in files if file.name != "uv_cache.json"}


@pytest.mark.parametrize(
    "part",
    [
        "environments/*/environment.json",
        "environments/*/helper/__init__.py",
        "releases/*/copy.json",
        "releases/*/vllm/__init__.py",
    ],
)
@pytest.mark.parametrize(
    "damage",
    [Path.unlink, lambda file: file.write_bytes(b""), lambda file: file.write_bytes(file.read_bytes().swapcase())],
    ids=["lost", "cut", "changed"],
)
def test_a_damaged_environment_is_made_again(build, offline, part, damage):
    environment = build()
    whole = contents(environment)
    (file,) = (offline / "replay").glob(part)
    damage(file)  # in place, so that uv's own copy is damaged too
    assert build() == environment and contents(environment) == whole


@pytest.mark.parametrize("name", ["__init__.py", "METADATA", "RECORD"])
def test_a_new_environment_takes_no_damage_from_uvs_cache(build, offline, name):
    environment = build()
    whole = contents(environment)
    shutil.rmtree(offline / "replay/environments")
    files = list((offline / "replay/uv").rglob(name))
    for file in files:
        os.truncate(file, 3)
    assert files and build() == environment and contents(environment) == whole


def test_what_is_damaged_and_cannot_be_fetched_is_called_damaged(build, offline, monkeypatch):
    build()
    (offline / "replay/releases/vllm-0.26.0/vllm/__init__.py").unlink()
    monkeypatch.delenv("PIP_FIND_LINKS")
    with pytest.raises(UnavailableError, match=r"vllm 0\.26\.0 is damaged in the cache"):
        build()


def test_without_the_extra_nothing_is_downloaded(build, offline, monkeypatch):
    monkeypatch.setitem(sys.modules, "uv", None)
    assert "its extra `replay`" in diagtools.replay_launch("vllm serve", on="main").runs[0].why
    assert not list(offline.iterdir())


def test_off_linux_it_says_where_a_replay_can_run(build, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    (run,) = diagtools.replay_launch("vllm serve", release="vllm==0.26.0").runs
    assert "in a Linux container, or in a remote JupyterLab" in run.why
