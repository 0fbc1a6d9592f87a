import pytest
from machines import bridged, cube_mesh, machine, no_driver, pcie, switched

import diagtools
from diagtools.output.views.machine.topology_figure import draw_topology


def with_gpu(described, index, **changes):
    described["gpus"][index].update(changes)
    return described


@pytest.mark.parametrize(
    ("described", "fabric", "islands", "first_row"),
    [
        (switched(), "nvswitch", [list(range(8))], ["X", *["NV18"] * 7]),
        (bridged(), "bridged-islands", [[0, 1], [2, 3]], ["X", "NV12", "SYS", "SYS"]),
        (pcie(), "pcie", [[0], [1], [2], [3]], ["X", "PIX", "SYS", "SYS"]),
        (cube_mesh(), "cube-mesh", [list(range(8))], ["X", "NV1", "NV1", "NV2", "NV2", "SYS", "SYS", "SYS"]),
        # These two have the same matrix.
        (machine(2, lambda _: ["switch"] * 18, "NVIDIA H200"), "nvswitch", [[0, 1]], ["X", "NV18"]),
        (machine(2, lambda gpu: [str(1 - gpu)] * 18, "NVIDIA H200"), "direct-mesh", [[0, 1]], ["X", "NV18"]),
        (machine(1, lambda _: [], "NVIDIA L4"), "single-gpu", [[0]], ["X"]),
        (switched(refuses=["NvLinkRemote"]), "nvswitch", [list(range(8))], ["X", *["NV18"] * 7]),
    ],
)
def test_the_fabric(collect, described, fabric, islands, first_row):
    topology = collect(described).to_dict()["topology"]
    assert (topology["fabric"], topology["nvlink_islands"], topology["links"][0]) == (fabric, islands, first_row)
    assert topology["dropped"] == topology["degraded"] == []


def test_what_is_known_of_each_gpu(collect):
    result = collect(with_gpu(bridged(), 2, replays=7)).to_dict()
    expected = {
        "name": "NVIDIA H100 NVL",
        "bus_id": "0000:30:00.0",
        "compute_capability": "9.0",
        "memory_free_mib": 77 * 1024,
        "mig": False,
        "multicast": False,
        "fabric_handle": True,
        "nvlinks_up": 12,
        "nvlink_peers": "GPU3 x12",
        "nvlink_errors": "link 3 replay 7",
        "numa_node": "1",
    }
    assert result["system"]["gpus"][2].items() >= expected.items()
    assert result["topology"]["p2p"][2] == ["NS", "NS", "X", "OK"]
    assert (result["system"]["driver"], result["system"]["driver_cuda"]) == ("580.95.05", "13.0")
    assert result["missing"]["gpus.2.ecc_errors"] == "Not Supported"


def test_gpus_that_lost_links_are_named(collect):
    described = with_gpu(with_gpu(switched(), 4, links=[None] * 18), 6, links=["switch"] * 16 + [None] * 2)
    topology = collect(described).to_dict()["topology"]
    assert (topology["dropped"], topology["degraded"]) == ([4], [6])
    assert topology["links"][0][4:7] == ["SYS", "NV18", "NV16"]


def test_a_display_card_beside_the_fabric_has_not_dropped_off_it(collect):
    assert collect(with_gpu(switched(), 7, links=[], name="NVIDIA T400")).to_dict()["topology"]["dropped"] == []


def test_links_that_the_driver_hides_are_unknown_and_not_pcie(collect):
    topology = collect(switched(refuses=["NvLink"])).to_dict()["topology"]
    assert (topology["fabric"], topology["nvlink_islands"], topology["links"][0][1]) == (None, None, "?")
    assert collect(pcie(refuses=["NvLink"])).to_dict()["topology"]["fabric"] == "pcie"


@pytest.mark.parametrize(
    ("selection", "visible"),
    [
        ("3,1", [3, 1]),
        ("GPU-0cc0ffee-1111-2222-3333-444455556666,GPU-0ac0ffee", [2, 0]),
        ("1,7,2", [1]),
        ("GPU-0", []),
        ("-1", []),
        ("", []),
    ],
)
def test_cuda_visible_devices(collect, monkeypatch, selection, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", selection)
    snapshot = collect(bridged(lacks=["cuda"]))
    assert snapshot.to_dict()["visible_gpus"] == visible
    assert diagtools.diagnose(str(snapshot)).to_dict()["visible_gpus"] == visible
    assert "c0ffee" not in str(snapshot)


def test_indices_count_in_cudas_order_where_it_can_be_asked(collect, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    result = collect(bridged(cuda_order=[2, 3, 0, 1])).to_dict()
    assert result["visible_gpus"] == [2, 3]
    assert [gpu["multicast"] for gpu in result["system"]["gpus"]] == [None, None, False, False]


def test_no_driver(collect):
    result = collect(no_driver()).to_dict()
    assert result["system"]["driver"] is None and result["topology"] is None
    assert result["missing"]["driver"] == "NVML Shared Library Not Found"
    assert result["system"]["packages"]["torch"]


def test_a_driver_that_does_not_start_leaves_the_gpus_unknown(collect):
    result = collect(switched(nvml_error=18, lacks=["cuda"])).to_dict()
    assert result["system"]["gpus"] is None
    assert "version mismatch" in result["missing"]["gpus"]


def test_a_driver_that_hangs(collect):
    result = collect(switched(init_seconds=600), time_limit=3).to_dict()
    assert result["system"]["gpus"] is None and result["system"]["python"]
    assert result["missing"]["gpus"] == result["missing"]["driver"] == "no answer within 3 s"


def test_a_driver_that_crashes_keeps_what_it_had_said(collect):
    result = collect(bridged(crash_in="MemoryInfo")).to_dict()
    assert result["system"]["driver"] == "580.95.05"
    assert "signal 6" in result["system"]["gpus"][0]["status"]


@pytest.mark.parametrize(
    ("fault", "status"), [({"lost": True}, "GPU is lost"), ({"hang_seconds": 600}, "no answer within 4 s")]
)
def test_one_sick_gpu_costs_only_its_own_facts(collect, fault, status):
    snapshot = collect(with_gpu(switched(), 5, **fault), time_limit=4)
    result = snapshot.to_dict()
    assert [gpu["status"] for gpu in result["system"]["gpus"]] == [*["ok"] * 5, status, "ok", "ok"]
    assert result["topology"]["links"][0][4:7] == ["NV18", "?", "NV18"]
    assert draw_topology(snapshot.report).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "described",
    [
        switched(),
        bridged(),
        pcie(),
        no_driver(),
        with_gpu(switched(), 0, lost=True),
        switched(nvml_error=18, lacks=["cuda"]),
        bridged(lacks=["nvml"]),
    ],
)
def test_triage_reads_the_dump_back_to_the_same_facts(collect, monkeypatch, described):
    monkeypatch.setenv("NCCL_DEBUG", "INFO")
    snapshot = collect(described)
    taken, read = snapshot.to_dict(), diagtools.diagnose(str(snapshot)).to_dict()
    for key in ("system", "topology", "settings", "visible_gpus", "platform"):
        assert read[key] == taken[key], key
    assert read["status"] == "no-error-seen" and not read["other_environments"]
    assert diagtools.load(taken).to_dict() == taken
