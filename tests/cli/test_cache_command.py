import json
import os
import re
import sys

import pytest

import diagtools
from diagtools.engines.registry import SERVERS
from diagtools.upstream.cache import using_cache
from diagtools.upstream.tracker.index_file import index_path

MB = 1_000_000


def megabytes(size):
    """Folders take a little room of their own."""
    return round(size / MB)


@pytest.fixture
def cache(offline):
    for name, size in {"releases/vllm.zip": 1, "replay/base/torch.so": 4, "replay/models/a": 2, "mine/data": 3}.items():
        (offline / name).parent.mkdir(parents=True, exist_ok=True)
        (offline / name).write_bytes(os.urandom(size * MB))
    (offline / "replay/environments").mkdir()
    os.link(offline / "replay/base/torch.so", offline / "replay/environments/torch.so")
    (offline / "notes.txt").write_text("mine")
    return offline


def test_each_folder_is_listed_and_a_hard_link_counts_once(cli, cache):
    listed = json.loads(cli("cache", "--json")[1])
    folders = [(folder["name"], megabytes(folder["bytes"]), folder["ours"]) for folder in listed["folders"]]
    assert folders == [("mine", 3, False), ("releases", 1, True), ("replay", 6, True)]
    parts = {name: megabytes(size) for name, size in listed["folders"][2]["parts"].items()}
    assert parts == {"base": 4, "environments": 0, "models": 2}
    assert (megabytes(listed["bytes"]), listed["location"]) == (10, str(cache))
    lines = cli("cache")[1].splitlines()
    assert "not made by diagtools" in lines[0] and lines[-1].endswith(f" MB  in {cache}")


def test_emptying_removes_only_what_is_ours(cli, cache):
    (cache / "replay/models").chmod(0o500)
    status, out, _ = cli("cache", "--empty")
    assert status == 0 and re.match(r"Freed 7\.\d MB: removed releases and replay from", out) and "it: mine" in out
    assert sorted(path.name for path in cache.rglob("*")) == ["data", "mine", "notes.txt"]


def test_emptying_follows_no_link_and_counts_only_what_it_frees(cli, cache):
    (cache / "wheels").symlink_to(cache / "mine")
    (cache / "replay/uv").symlink_to(cache / "mine")
    os.link(cache / "mine/data", cache / "replay/base/data")
    emptied = json.loads(cli("cache", "--empty", "--json")[1])
    assert (emptied["removed"], megabytes(emptied["freed_bytes"])) == (["releases", "replay"], 7)
    assert (cache / "wheels/data").stat().st_size == 3 * MB


def test_emptying_keeps_the_indexes(cli, cache):
    index = index_path(SERVERS["vllm"])
    index.parent.mkdir()
    index.write_text("hours of work")
    status, out, _ = cli("cache", "--empty")
    assert (status, index.read_text()) == (0, "hours of work") and "Kept the indexes" in out and "it: mine\n" in out


def test_a_cache_that_is_in_use_is_not_emptied(cli, cache):
    with using_cache():
        status, _, err = cli("cache", "--empty")
    assert (status, "nothing was removed" in err, (cache / "releases/vllm.zip").exists()) == (2, True, True)
    assert cli("cache", "--empty")[0] == 0 and not (cache / "releases").exists()


@pytest.mark.parametrize(
    ("in_its_midst", "work"),
    [
        ("replay.replayer.Replayer.run_all", lambda: diagtools.replay_launch("vllm serve /m", release="vllm==0.26.0")),
        ("reproduce.scenario_runner.Runner.run", lambda: diagtools.run_reproducers(["trtllm-page-size"])),
        ("bench.run_timings._jobs", lambda: diagtools.run_timings(["view-vs-to"])),
    ],
    ids=["replay", "reproducer", "timing"],
)
def test_work_under_way_keeps_the_cache(cli, cache, monkeypatch, in_its_midst, work):
    def empty_it(*arguments):
        raise SystemExit(cli("cache", "--empty")[0])

    monkeypatch.setattr(f"diagtools.tasks.{in_its_midst}", empty_it)
    with pytest.raises(SystemExit, match="2"):
        work()


@pytest.mark.parametrize("module", ["uv", "huggingface_hub"])
def test_a_replay_without_its_extra_fetches_nothing(offline, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("diagtools.tasks.replay.preparation.models_of", None)
    (run,) = diagtools.replay_launch("vllm serve org/m", release="vllm==0.26.0").runs
    assert (run.outcome, "its extra `replay`" in run.why, list(offline.iterdir())) == ("not-run", True, [])


def test_a_cache_that_does_not_exist_is_empty_and_is_not_made(cli, offline):
    assert cli("cache")[:2] == (0, f"The cache is empty: {offline}\n")
    assert "nothing to remove" in cli("cache", "--empty")[1] and not offline.exists()
