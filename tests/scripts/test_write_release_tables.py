"""`make release`, on a folder of wheels and on the newest real releases."""

import json

import pytest
from packaging.version import Version
from support import NEWEST, released, wheel_bytes

from diagtools.engines.registry import SERVERS
from diagtools.engines.release_tables import table_path
from diagtools.upstream.release_files import Sources
from scripts import probe_decisions, write_release_tables
from scripts.read_requirements import read_requirements

OPTIONS = "class EngineArgs:\n    tensor_parallel_size: int = 1\n    seed: int = {seed}\n"
ENVS = 'CUDA = lambda: os.getenv("VLLM_MAIN_CUDA_VERSION", "").lower() or "14.1"\n'
REQUIRES = 'Requires-Dist: torch==3.0.0\nRequires-Dist: torch==9.9; extra == "other"\n'


@pytest.fixture
def publish(offline, monkeypatch, tmp_path):
    """Wheels of vLLM, on an index that is a folder. The tables go to `tmp_path`."""
    wheels = tmp_path / "simple" / "vllm"
    wheels.mkdir(parents=True)
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", wheels.parent.as_uri())
    monkeypatch.setattr(write_release_tables, "ENGINES", [SERVERS["vllm"]])
    monkeypatch.setattr(write_release_tables, "table_path", lambda package, table: tmp_path / f"{table}.json")

    def publish(version, options):
        files = {"vllm/engine/arg_utils.py": options, "vllm/envs.py": ENVS}
        files[f"vllm-{version}.dist-info/METADATA"] = f"Name: vllm\n{REQUIRES}"
        (wheels / f"vllm-{version}-py3-none-any.whl").write_bytes(wheel_bytes(files))

    return publish


def test_a_new_release_gets_its_rows_from_its_wheel(publish, tmp_path, monkeypatch):
    monkeypatch.setattr(probe_decisions, "PROBES", ())  # these wheels have no engine to run
    publish("7.0.0", OPTIONS.format(seed=0))
    publish("7.1.0", OPTIONS.format(seed=5))
    publish("7.2.0rc1", OPTIONS.format(seed=6))
    write_release_tables.main()
    row = {"torch": "3.0.0", "cuda_major": "14", "cuda_toolkit": "14.1"}
    assert json.loads((tmp_path / "releases.json").read_text()) == {"7.0.0": row, "7.1.0": row}
    assert json.loads((tmp_path / "defaults.json").read_text()) == {
        "releases": "7.0.0 7.1.0",
        "defaults": {"seed": [0, "0", 1, "5"], "tensor_parallel_size": [0, "1"]},
    }


def test_options_that_moved_are_not_taken_for_options_that_are_gone(publish, tmp_path):
    publish("7.0.0", OPTIONS.format(seed=0))
    publish("7.1.0", "from vllm.elsewhere import EngineArgs\n")
    with pytest.raises(SystemExit, match=r"options of 7\.1\.0 have moved"):
        write_release_tables.main()
    assert not list(tmp_path.glob("*.json"))


def test_a_release_that_a_probe_cannot_run_on_is_not_taken_for_the_last(publish, tmp_path):
    publish("7.0.0", OPTIONS.format(seed=0))
    with pytest.raises(SystemExit, match=r"all2all\.py does not run on 7\.0\.0"):
        write_release_tables.main()
    assert not list(tmp_path.glob("*.json"))


@pytest.mark.newest_release
@pytest.mark.parametrize("name", SERVERS)
def test_the_newest_row_is_what_its_wheel_says(name):
    released(name, NEWEST[name])
    with Sources(budget=10**7) as sources:
        row = read_requirements(SERVERS[name], sources.release(name, Version(NEWEST[name])))
    assert row == json.loads(table_path(name, "releases").read_text())[NEWEST[name]]
    assert row.keys() >= {"torch", "flashinfer", "cuda_major"}, "the wheel no longer says it where we look"
