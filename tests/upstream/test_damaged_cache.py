"""Whatever is damaged or half-written in the cache is made again. The environments have tests of their own."""

import os
import shutil
import subprocess
import sys
import zlib

import pytest
from packaging.version import Version
from support import ROOT, wheel_bytes

from diagtools.harness.bytecode import compiled
from diagtools.upstream.build import Build
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.gpu_wheels import unpacked
from diagtools.upstream.release_list import list_releases


def write_one_file(folder):
    (folder / "whole").write_text("content")


def must_not_run(*arguments):
    raise AssertionError


def test_an_interrupted_folder_is_made_again(offline):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        made_once(offline / "release", interrupted)
    assert [file.name for file in made_once(offline / "release", write_one_file).iterdir()] == ["whole"]


def test_a_copied_cache_is_read_once_and_not_made_again(offline, tmp_path, monkeypatch):
    made_once(offline / "release", write_one_file)
    copy = shutil.copytree(offline, tmp_path / "copy") / "release"
    os.utime(copy / "whole", (0, 0))
    assert made_once(copy, must_not_run) == copy
    monkeypatch.setattr(zlib, "crc32", must_not_run)
    assert made_once(copy, must_not_run) == copy


def test_a_damaged_unpacked_wheel_is_unpacked_again(offline, tmp_path):
    wheel = tmp_path / "a-1-py3-none-any.whl"
    wheel.write_bytes(wheel_bytes({"a/b.py": "B = 1"}))
    shutil.rmtree(unpacked(wheel) / "a")
    assert (unpacked(wheel) / "a/b.py").read_text() == "B = 1"


def test_a_cut_list_of_releases_is_asked_for_again(offline):
    releases = [Version("0.9.0"), Version("0.10.0")]
    list_releases("vllm", lambda: (releases, None))
    assert list_releases("vllm", must_not_run) == (releases, None)
    os.truncate(offline / "index/vllm.txt", len("0.9.0\n0.1"))
    assert list_releases("vllm", lambda: (releases, None)) == (releases, None)


def test_changed_bytecode_is_not_run(offline):
    (offline / "releases").mkdir(parents=True)
    (offline / "releases/vllm.zip").touch()
    build = Build("vllm", "1", str(offline / "releases/vllm.zip"))
    compiled(build, "a.py", "word = 'right'")
    (file,) = (offline / "bytecode").iterdir()
    file.write_bytes(file.read_bytes().replace(b"right", b"wrong"))
    assert "right" in compiled(build, "a.py", "word = 'right'").co_consts


def test_a_replays_child_compiles_cut_bytecode_again(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "module.py").write_text("print('imported')")
    (tmp_path / "loaded").touch()
    (tmp_path / "compiled").touch()
    script = ROOT / "diagtools/harness/simulation/shared_bytecode.py"
    code = f"import runpy, sys; runpy.run_path({str(script)!r})['use']('absent'); sys.path[:0] = ['.']"
    command = [sys.executable, "-I", "-c", f"{code}; import module"]
    subprocess.run(command, cwd=tmp_path, check=True)
    os.truncate(next(tmp_path.glob("__pycache__/*.pyc")), 20)
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "imported\n"
    assert (tmp_path / "compiled").read_text().count("module.py") == 2  # for the parent to compile
