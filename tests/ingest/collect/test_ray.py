import json
import platform

import pytest
from machines import DRIVER, bridged, environment, no_driver, ray_cluster, switched
from support import only_in_ci

import diagtools
from diagtools.tasks.machine.cluster import Cluster, Node


@only_in_ci
def test_a_real_cluster_of_two_nodes(cli, monkeypatch, tmp_path):
    machines = [bridged(), bridged(driver="570.86.15")]
    nodes = [{"PYTHONPATH": str(DRIVER), "FAKE_MACHINE": json.dumps(machine)} for machine in machines]
    with ray_cluster(monkeypatch, nodes) as ray:
        status, out, _ = cli("collect", "--ray", "--quick", "--json", "-o", tmp_path / "nodes.html")
        result = json.loads(out)
        assert status == 0 and result["odd_nodes"] == ["node-2"]
        assert [row["key"] for row in result["comparison"]["differences"]] == ["driver"]
        assert [len(node["snapshot"]["system"]["gpus"]) for node in result["nodes"]] == [4, 4]
        assert f'"{platform.node()}"' not in out and "570.86.15" in (tmp_path / "nodes.html").read_text()
        (tmp_path / "nodes.json").write_text(out)
        assert "570.86.15" in cli("diff", tmp_path / "nodes.json")[1]

        print(file=ray.stdin, flush=True)
        next(line for line in ray.stdout if line.startswith("killed"))
        head, lost = diagtools.snapshot_cluster(quick=True).to_dict()["nodes"]
        assert head["snapshot"] and lost["snapshot"] is None and lost["error"]


@pytest.mark.parametrize(
    ("machines", "odd"),
    [
        ([switched(driver="570.86.15"), switched(), switched()], ["0"]),
        ([no_driver(), switched(), switched()], []),
        ([switched(), switched(), no_driver()], ["2"]),
    ],
)
def test_the_minority_is_odd_but_a_head_without_gpus_is_not(collect, machines, odd):
    nodes = [Node(str(n), "id", n == 0, collect(machine).to_dict()) for n, machine in enumerate(machines)]
    assert Cluster(tuple(nodes)).odd_nodes == odd


def test_without_ray(cli, tmp_path):
    status, _, err = cli("collect", "--ray", "--python", environment(tmp_path))
    assert status == 2 and "Ray is not installed" in err
