"""FlashInfer out of a made-up source distribution, on an index that is a folder."""

import io
import tarfile

import pytest

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import replay_folder
from diagtools.upstream.environment import flashinfer_sdist
from diagtools.upstream.environment.interpreter import own_interpreter
from diagtools.upstream.environment.python_copy import nearest_on_the_index, python_copy
from diagtools.upstream.small_files import keep

NAME = "flashinfer-python"
FILES = {
    "PKG-INFO": "Metadata-Version: 2.4\nRequires-Dist: helper>=1\nDynamic: requires-dist\n",
    "flashinfer/__init__.py": "",
    "flashinfer/jit/env.py": "",
    "setup.py": "raise SystemExit",
    "csrc/kernel.cu": "",
}


@pytest.fixture
def publish(offline, monkeypatch, tmp_path):
    index = tmp_path / "simple" / NAME
    index.mkdir(parents=True)
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", index.parent.as_uri())

    def write(version, files=FILES, links=()):
        stem = f"flashinfer_python-{version}"
        with tarfile.open(index / f"{stem}.tar.gz", "w:gz") as sdist:
            for path, text in files.items():
                member = tarfile.TarInfo(f"{stem}/{path}")
                member.size = len(text)
                sdist.addfile(member, io.BytesIO(text.encode()))
            for path, kind in links:
                member = tarfile.TarInfo(f"{stem}/{path}")
                member.type, member.linkname = kind, f"{stem}/setup.py" if kind == tarfile.LNKTYPE else "../setup.py"
                sdist.addfile(member)
        return index / f"{stem}.tar.gz"

    return write


def test_the_copy_has_what_an_import_needs_and_nothing_else(publish, offline):
    unwanted = {"flashinfer/../../outside.py": "", "flashinfer/large.py": "#" * 4_000_001}
    links = [("flashinfer/soft.py", tarfile.SYMTYPE), ("flashinfer/hard.py", tarfile.LNKTYPE)]
    publish("0.3.1", {**FILES, **unwanted}, links)
    copy = python_copy(NAME, "0.3.1", progress=False)
    assert {file.relative_to(copy.folder).as_posix() for file in copy.folder.rglob("*") if file.is_file()} == {
        "copy.json",
        "flashinfer/__init__.py",
        "flashinfer/_build_meta.py",
        "flashinfer/jit/env.py",
        "flashinfer_python-0.3.1.dist-info/METADATA",
    }
    assert not [*offline.rglob("outside.py")]
    assert (copy.folder / "flashinfer/data/csrc").is_dir()
    assert '__version__ = "0.3.1"' in (copy.folder / "flashinfer/_build_meta.py").read_text()
    assert [str(requirement) for requirement in copy.requirements(own_interpreter())] == ["helper>=1"]


def test_its_own_build_meta_is_kept(publish):
    publish("0.4.0", {**FILES, "flashinfer/_build_meta.py": "# its own"})
    assert (python_copy(NAME, "0.4.0", progress=False).folder / "flashinfer/_build_meta.py").read_text() == "# its own"


def test_one_that_is_cut_incomplete_or_huge_is_refused(publish, monkeypatch):
    sdist = publish("0.3.1")
    sdist.write_bytes(sdist.read_bytes()[:150])
    with pytest.raises(UnavailableError, match="arrived damaged"):
        python_copy(NAME, "0.3.1", progress=False)
    publish("0.3.1", {"flashinfer/__init__.py": ""})
    with pytest.raises(UnavailableError, match="lacks PKG-INFO"):
        python_copy(NAME, "0.3.1", progress=False)
    publish("0.3.1")
    monkeypatch.setattr(flashinfer_sdist, "_MOST_BYTES", 1000)
    with pytest.raises(UnavailableError, match="unpacks to more than"):
        python_copy(NAME, "0.3.1", progress=False)


@pytest.mark.parametrize(("asked", "taken"), [("0.3.1", "0.3.1"), ("0.3.5", "0.3.1")])
def test_a_remembered_lack_of_wheels_does_not_hide_it(publish, asked, taken):
    for version in ("0.3.0", "0.3.1", "0.4.0"):
        publish(version)
    keep(replay_folder("releases", f"{NAME}-{asked}.nearest"), b"")
    assert nearest_on_the_index(NAME, asked) == taken


def test_that_none_is_as_old_is_remembered(publish, monkeypatch):
    publish("0.3.1")
    assert nearest_on_the_index(NAME, "0.1.0") is None
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert nearest_on_the_index(NAME, "0.1.0") is None
