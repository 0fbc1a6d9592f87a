"""Bytecode is kept by a file's content. The list of files comes from a child, which may have run a stranger's code."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from diagtools.harness.simulation import shared_bytecode
from diagtools.tasks.replay.run.missing_bytecode import bytecode_folder, compile_for_next_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a replay needs Linux")


@pytest.fixture
def site(tmp_path, offline):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


def compile_in(site, sources):
    compile_for_next_run(sources, SimpleNamespace(path=(str(site),), readable=(str(site),), interpreter=sys.executable))


def imported(folder):
    """Import `module` from a folder. Return the file that its code names, and whether it had to be compiled."""
    for name in ("loaded", "compiled"):
        (folder / name).write_text("")
    script = f"import runpy, sys; runpy.run_path({shared_bytecode.__file__!r})['use']({str(bytecode_folder())!r}); "
    script += "sys.path.insert(0, sys.argv[1]); import module; print(module.f.__code__.co_filename)"
    command = [sys.executable, "-I", "-B", "-c", script, folder]
    named = subprocess.run(command, env={"HOME": folder}, capture_output=True, text=True, check=True).stdout
    return named.strip(), "module.py" in (folder / "compiled").read_text()


def test_another_revision_uses_the_bytecode_of_the_same_content_unless_it_is_damaged(site, tmp_path):
    (site / "broken.py").write_text("def")
    (site / "never.py").write_text("while True: pass")
    for folder in (site, tmp_path):
        (folder / "module.py").write_text("def f(): pass")
    assert imported(tmp_path) == (str(tmp_path / "module.py"), True)
    compile_in(site, map(str, site.glob("*.py")))
    assert imported(tmp_path) == (str(tmp_path / "module.py"), False) and len(list(bytecode_folder().iterdir())) == 2
    for file in bytecode_folder().iterdir():
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert imported(tmp_path)[1]


def test_nothing_outside_the_environment_is_compiled(site, tmp_path):
    (tmp_path / "site-of-the-user").mkdir()
    outside = tmp_path / "site-of-the-user/private.py"
    for file in (outside, site / "data.txt"):
        file.write_text("")
    (site / "link.py").symlink_to(outside)
    compile_in(
        site, [str(site / name) for name in (outside, "../site-of-the-user/private.py", "link.py", "data.txt", "\0")]
    )
    assert not list(bytecode_folder().iterdir())
