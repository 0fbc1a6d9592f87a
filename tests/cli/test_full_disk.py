"""A full disk is called that, blames no input, and leaves nothing half-written."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import example, wheel_bytes

FULL = "file too large"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_little_room(*arguments, given=b""):
    """Run Python, in which no file can grow past 200 bytes. Unlike a small tmpfs, any user may set this up."""
    done = subprocess.run(
        [sys.executable, "-B", *arguments],
        input=given,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode().splitlines()[-1].lower()


def test_a_new_failure_is_whole_or_absent(cli):
    status, _, said = with_little_room("-m", "diagtools", "failures", "my-own", "--new", "mine")
    assert (status, FULL in said, list(Path("mine").iterdir())) == (2, True, [])
    assert cli("failures", "my-own", "--new", "mine")[0] == 0 and Path("mine/my_own/rule.py").is_file()


def test_an_older_output_stays_and_the_search_is_not_lost(offline):
    Path("out.md").write_text("older")
    arguments = ("-m", "diagtools", "triage", "-", "--source", "--json", "-o", "out.md")
    status, out, said = with_little_room(*arguments, given=example("cuda-oom").encode())
    assert (status, said, Path("out.md").read_text()) == (2, f"diagtools: cannot write out.md: {FULL}", "older")
    assert '"leads": {' in out


def test_a_piped_archive_is_not_called_damaged():
    status, _, said = with_little_room("-m", "diagtools", "triage", "-", given=wheel_bytes({"log": "text " * 100}))
    assert status == 2 and f"cannot write a copy of standard input to the temporary folder: {FULL}" in said


def test_a_kernel_that_dies_of_a_full_disk_says_so():
    Path("small").mkdir()
    mount = "mount -t tmpfs -o size=4k none small"
    as_root_of_its_own = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*as_root_of_its_own, mount], capture_output=True).returncode:
        pytest.skip("this system lets no user mount a tmpfs")
    line = f"{mount}; echo text | TMPDIR=$PWD/small {sys.executable} -m diagtools triage - -o out.ipynb"
    assert (
        "the temporary folder is full"
        in subprocess.run([*as_root_of_its_own, line], capture_output=True, text=True).stderr
    )


def test_a_piped_log_is_not_called_unreadable():
    status, _, said = with_little_room("-m", "diagtools", "redact", "-", given=b"text " * 100)
    assert status == 2 and f"cannot write a copy of standard input to the temporary folder: {FULL}" in said


def test_an_index_is_not_called_damaged(offline):
    (offline / "tracker").mkdir(parents=True)
    code = (
        "from diagtools.engines.registry import SERVERS; from diagtools.upstream.tracker.index_file import opened\n"
        "with opened(SERVERS['vllm'], to_write=True): pass"
    )
    said = with_little_room("-c", code)[2]
    assert "make room on the cache's disk" in said and "damaged" not in said


def test_a_model_is_not_called_unreadable():
    Path("tokenizer.json").write_text(" " * 1000)
    code = (
        "from diagtools.tasks.replay.model.model_copy import *; copy_model(Path(), Path('models'), 'm', sandboxed=True)"
    )
    assert (
        f"cannot write a copy of the model's files to the temporary folder: {FULL}" in with_little_room("-c", code)[2]
    )


@pytest.mark.parametrize(
    "code",
    [
        "from diagtools.upstream.cache import get_release; get_release('vllm', '0.1')",
        "from diagtools.upstream.environment.python_copy import *; python_copy('vllm', '0.1', progress=False)",
    ],
)
def test_a_download_says_that_the_cache_has_no_room(offline, tmp_path, monkeypatch, code):
    Path("vllm-0.1-py3-none-any.whl").write_bytes(wheel_bytes({"vllm/a.py": os.urandom(500).hex()}))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert f"it cannot be written to the cache ({FULL})" in with_little_room("-c", code)[2]
    assert not list(offline.rglob("*.partial"))
