import pytest
from machines import no_driver, pcie

import diagtools
from diagtools.ingest.collect.operating_system import host_facts
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes
from diagtools.ingest.collect.whole_machine import read_machine
from diagtools.tasks.machine.snapshot import Snapshot


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def plug(root, route, numa, link, **files):
    folder = f"sys/devices/{route}"
    write(root, {f"{folder}/{name}": text for name, text in {"numa_node": str(numa), **files}.items()})
    (root / link).parent.mkdir(parents=True, exist_ok=True)
    (root / link).symlink_to(root / folder)


def snapshot_under(root):
    with Children(30) as children:
        return Snapshot(*read_machine(Probes(children, quick=True, python=None), children, print, str(root)))


def test_nics_are_placed_by_the_pci_tree(plug_in, tmp_path):
    switch = "pci0000:00/0000:00:01.0/0000:01:00.0"
    plug(tmp_path, f"{switch}/0000:02:00.0/0000:10:00.0", 0, "sys/bus/pci/devices/0000:10:00.0")
    nics = {
        "PIX": (f"{switch}/0000:02:01.0/0000:11:00.0", 0),
        "PXB": (f"{switch}/0000:02:02.0/0000:03:00.0/0000:04:00.0/0000:12:00.0", 0),
        "PHB": ("pci0000:00/0000:00:02.0/0000:13:00.0", 0),
        "NODE": ("pci0000:40/0000:40:01.0/0000:41:00.0", 0),
        "SYS": ("pci0000:80/0000:80:01.0/0000:81:00.0", 1),
    }
    for number, (route, numa) in enumerate(nics.values()):
        plug(tmp_path, route, numa, f"sys/class/infiniband/mlx5_{number}/device")
    plug_in(pcie())
    snapshot = snapshot_under(tmp_path)
    result = snapshot.to_dict()
    assert result["topology"]["nic_links"][:2] == [list(nics), ["?"] * 5]
    assert result["system"]["gpus"][0]["nics"] == ["mlx5_0", "mlx5_1"]
    read = diagtools.diagnose(str(snapshot)).report.topology
    assert (read.nics, read.between_nics) == (snapshot.report.topology.nics, snapshot.report.topology.between_nics)


@pytest.mark.parametrize(("vendor", "gpus"), [("0x10de", None), ("0x1002", None), ("0x1a03", [])])
def test_a_card_with_no_driver_is_not_taken_for_no_gpu(plug_in, tmp_path, vendor, gpus):
    plug(
        tmp_path,
        "pci0000:00/0000:00:05.0",
        0,
        "sys/bus/pci/devices/0000:00:05.0",
        vendor=vendor,
        **{"class": "0x030200"},
    )
    plug_in(no_driver())
    assert snapshot_under(tmp_path).to_dict()["system"]["gpus"] == gpus


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box",
            "sys/fs/cgroup/pod/memory.max": str(8 << 30),
            "sys/fs/cgroup/pod/box/memory.max": "max",
            "sys/fs/cgroup/pod/box/cpu.max": "250000 100000",
            "sys/fs/cgroup/pod/box/pids.max": "max",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:pids:/",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": str(8 << 30),
            "sys/fs/cgroup/memory/docker/memory.limit_in_bytes": "9223372036854771712",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "250000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_container_limits(tmp_path, files):
    write(tmp_path, files)
    facts = host_facts(str(tmp_path), {})
    assert [facts[key].value for key in ("memory_limit_mib", "cpu_limit", "pids_limit")] == ["8192", "2.5", None]
    assert facts["pids_limit"].note == "no limit"


def test_iommu_imex_and_the_kernel_module(tmp_path):
    write(
        tmp_path,
        {
            "sys/kernel/iommu_groups/1/type": "DMA-FQ",
            "sys/bus/pci/drivers/nvidia/0000:10:00.0/iommu_group/type": "identity",
            "dev/nvidia-caps-imex-channels/channel0": "",
            "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release",
        },
    )
    facts = host_facts(str(tmp_path), {})
    assert [facts[key].value for key in ("iommu", "imex_channels", "kernel_module")] == [
        "passthrough",
        "1",
        "570.86.15",
    ]
