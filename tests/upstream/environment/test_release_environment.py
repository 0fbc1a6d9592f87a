"""An environment, built by the real uv from wheels that are made here."""

import zipfile

import pytest

from diagtools.engines.registry import SERVERS
from diagtools.upstream.environment import left_out, release_environment
from diagtools.upstream.environment.folders import made_once

ENGINE_NEEDS = ("helper>=1,<3", "torch==2.9.0", "nvidia-cutlass-dsl==4.5.2", "direct @ https://host.example/d.whl")


def write_wheel(folder, name, version, requires=(), files=()):
    about = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{about}/METADATA", "\n".join([*metadata, *(f"Requires-Dist: {r}" for r in requires)]))
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        for path in (f"{about}/RECORD", f"{name}/__init__.py", *files):
            wheel.writestr(path, "")


@pytest.fixture
def build(offline, monkeypatch, tmp_path):
    pytest.importorskip("uv")
    write_wheel(tmp_path, "vllm", "0.26.0", ENGINE_NEEDS, ["vllm/_C.abi3.so", "../outside.py"])
    for name, version in [("helper", "1.0"), ("helper", "2.0"), ("helper", "3.0"), ("stranger", "1.0")]:
        write_wheel(tmp_path, name, version)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(release_environment, "shared_torch", lambda progress: tmp_path / "torch")
    monkeypatch.setattr(release_environment, "TORCH_REQUIREMENTS", ())
    monkeypatch.setattr(left_out, "BROUGHT_IN", ())
    return lambda **reported: release_environment.release_environment(
        SERVERS["vllm"], "0.26.0", reported, with_flashinfer=False, progress=True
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


def test_an_interrupted_folder_is_made_again(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        made_once(tmp_path / "release", interrupted)
    folder = made_once(tmp_path / "release", lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]
