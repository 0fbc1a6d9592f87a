import bz2
import gzip
import io
import json
import lzma
import sys
import tarfile
import zipfile

import pytest
from support import example

from diagtools.ingest.read import archives, excerpt, report_files

REPORT = example("trtllm-page-size").encode()
DUMP, _, LOG = REPORT.partition(b"The first request fails:")


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture(params=["file", "pipe"])
def run(request, cli, tmp_path, monkeypatch):
    def triage(data):
        (tmp_path / "packed").write_bytes(data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(data)))
        status, out, err = cli("triage", tmp_path / "packed" if request.param == "file" else "-", "--json")
        return json.loads(out) if status == 0 else (status, err)

    return triage


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: gzip.compress(data.decode().encode("utf-16"))]
)
def test_a_compressed_report(run, pack):
    assert run(pack(REPORT))["findings"][0]["confidence"] == "confirmed"


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_the_files_of_an_archive_are_parts_of_one_report(run, pack, tmp_path):
    members = {
        "home/ann/env.txt": DUMP,
        "shot.png": b"\x89PNG\r\n\x1a\n",
        "__MACOSX/._env.txt": b"\0\5",
        "../log.gz": gzip.compress(LOG),
    }
    result = run(pack(members))
    assert (result["findings"][0]["confidence"], result["facts"]["sources"]) == ("confirmed", ["env.txt", "log.gz"])
    assert "Skipped, as empty, damaged or not text: `shot.png`." in result["warnings"]
    assert [path.name for path in tmp_path.iterdir()] == ["packed"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped({}), "holds no text file"),
        (zipped({"a": REPORT})[:-30], "damaged or cut archive"),
        (tarred({"a": REPORT * 50})[:-200], "damaged or cut archive"),
        (zipped({str(name): b"x" for name in range(1001)}), "over 1,000 files"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(REPORT)))), "more than 3 deep"),
    ],
    ids=range(5),
)
def test_an_archive_that_cannot_be_used(run, data, cause):
    status, error = run(data)
    assert (status, cause in error) == (2, True), error


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a": data[:1_900_000], "b": data[:1_900_000]})])
def test_a_bomb_is_refused(run, pack, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED", 3 << 20)
    status, error = run(pack(b"a\n" * 3_000_000))
    assert (status, "unpacks to over" in error) == (2, True)


@pytest.mark.parametrize(
    "bad",
    [b"\x80\x02}q\x00(X\x07\x00", b"", b"\x89PNG\r\n\x1a\n", gzip.compress(REPORT)[:-99], zipped({"a": REPORT})[:-30], None],
    ids=["cut flight record", "empty", "image", "cut gzip", "cut zip", "folder"],
)  # fmt: skip
def test_a_part_that_cannot_be_read_costs_only_itself(cli, tmp_path, bad):
    (tmp_path / "log").write_bytes(REPORT)
    (tmp_path / "trace_1").mkdir() if bad is None else (tmp_path / "trace_1").write_bytes(bad)
    result = json.loads(cli("triage", tmp_path / "trace_1", tmp_path / "log", "--json", "--no-redact")[1])
    (note,) = (warning for warning in result["warnings"] if warning.startswith("Skipped `trace_1`: "))
    assert (result["status"], result["facts"]["sources"], tmp_path.name in note) == ("known", ["log"], False)
    assert cli("triage", tmp_path / "misspelt", tmp_path / "log")[0] == 2


def test_a_damaged_file_of_an_archive_costs_only_itself(run):
    packed = bytearray(zipped({"a": LOG, "b": REPORT}))
    packed[60] ^= 0xFF
    result = run(bytes(packed))
    assert result["facts"]["sources"] == ["b"] and "only some of its files were read" in result["warnings"][-1]


def test_the_limits_on_size_and_on_a_line(run, monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_LINE_BYTES", 2 << 20)
    assert "has a line of over 2 MiB" in run(b"a" * 4_000_000)[1]
    monkeypatch.setattr(report_files, "MAX_BYTES", 2 << 20)
    assert "is over 2 MiB" in run(b"a\n" * 2_000_000)[1]
