"""Stands in for libnvidia-ml and libcuda in each child, below the real nvidia-ml-py.

FAKE_MACHINE holds the machine as JSON; `machines.py` builds it. Codes and layouts are those of nvml.h and cuda.h.
"""

import ctypes
import json
import os
import time

MACHINE = json.loads(os.environ["FAKE_MACHINE"])
GPUS = MACHINE["gpus"]
INVALID, NOT_SUPPORTED, LOST = 2, 3, 15
_real_library = ctypes.CDLL


def bus(index):
    return f"{0x10 * (index + 1) % 256:02X}:{index // 15:02X}.0"


def put(reference, value):
    reference._obj.value = value


def fill(reference, **values):
    for name, value in values.items():
        setattr(reference._obj, name, value)


def index_of(handle):
    return ctypes.cast(handle, ctypes.c_void_p).value - 1


def link(handle, number):
    links = GPUS[index_of(handle)]["links"]
    return links[number] if number < len(links) else INVALID


class Nvml:
    def __getattr__(self, name):
        method = getattr(type(self), name.removeprefix("nvml").split("_v")[0], None)

        def call(*arguments):
            if any(refused in name for refused in MACHINE.get("refuses", ())) or method is None:
                return NOT_SUPPORTED
            if MACHINE.get("crash_in", "-") in name:
                os.abort()
            return method(*arguments) or 0

        return call

    def InitWithFlags(flags):
        time.sleep(MACHINE.get("init_seconds", 0))
        return MACHINE.get("nvml_error")

    def SystemGetDriverVersion(buffer, size):
        buffer.value = MACHINE.get("driver", "580.95.05").encode()

    def SystemGetCudaDriverVersion(out):
        put(out, 13000)

    def DeviceGetCount(out):
        put(out, len(GPUS))

    def DeviceGetHandleByIndex(index, out):
        if GPUS[index.value].get("lost"):
            return LOST
        ctypes.cast(out, ctypes.POINTER(ctypes.c_void_p))[0] = index.value + 1
        return 0

    def DeviceGetName(handle, buffer, size):
        buffer.value = GPUS[index_of(handle)]["name"].encode()

    def DeviceGetUUID(handle, buffer, size):
        buffer.value = GPUS[index_of(handle)]["uuid"].encode()

    def DeviceGetPciInfo(handle, out):
        fill(out, busId=f"00000000:{bus(index_of(handle))}".encode())

    def DeviceGetCudaComputeCapability(handle, major, minor):
        for out, value in zip((major, minor), GPUS[index_of(handle)]["capability"], strict=True):
            put(out, value)

    def DeviceGetMemoryInfo(handle, out):
        time.sleep(GPUS[index_of(handle)].get("hang_seconds", 0))
        fill(out, total=80 << 30, free=MACHINE.get("free_mib", (79 - index_of(handle)) << 10) << 20)

    def DeviceGetMigMode(handle, current, pending):
        put(current, 0)

    def DeviceGetCpuAffinity(handle, size, out):
        out._obj[GPUS[index_of(handle)]["numa"]] = 2**64 - 1

    def DeviceGetMemoryAffinity(handle, size, out, scope):
        out._obj[0] = 1 << GPUS[index_of(handle)]["numa"]

    def DeviceGetGpuFabricInfo(handle, out):
        # By its offset, as the driver writes it, and not by a name in the caller's idea of the struct.
        assert not type(out._obj).__name__.startswith("c_nvml"), "some bindings have this struct wrong, or lack it"
        ctypes.memmove(ctypes.addressof(out._obj) + 24, bytes([MACHINE.get("fabric_state", 0)]), 1)

    def DeviceGetNvLinkState(handle, number, out):
        far = link(handle, number)
        return far if far == INVALID and isinstance(far, int) else put(out, far is not None)

    def DeviceGetNvLinkRemoteDeviceType(handle, number, out):
        put(out, 2 if link(handle, number) == "switch" else 0)

    def DeviceGetNvLinkRemotePciInfo(handle, number, out):
        far = link(handle, number)
        fill(out, busId=b"FFFFFFFF:FF:FF.0" if far == "switch" else f"00000000:{bus(int(far))}".encode())

    def DeviceGetNvLinkErrorCounter(handle, number, counter, out):
        put(out, GPUS[index_of(handle)].get("replays", 0) * (number == 3 and counter == 0))

    def DeviceGetFieldValues(handle, count, out):
        for field in out._obj:
            field.valueType = 3
            field.value.ullVal = GPUS[index_of(handle)]["links"].count("switch") * (field.fieldId == 147)

    def DeviceGetTopologyCommonAncestor(a, b, out):
        a, b = index_of(a), index_of(b)
        put(out, 50 if GPUS[a]["numa"] != GPUS[b]["numa"] else 10 if a // 2 == b // 2 else 40)

    def DeviceGetP2PStatus(a, b, kind, out):
        mine, theirs = (GPUS[index_of(handle)]["links"] for handle in (a, b))
        linked = str(index_of(b)) in mine or ("switch" in mine and "switch" in theirs)
        put(out, 0 if linked or (kind == 0 and MACHINE.get("pcie_p2p")) else 5)


class Cuda:
    def __init__(self):
        order = MACHINE.get("cuda_order", range(len(GPUS)))
        order = [index for index in order if not GPUS[index].get("lost")]
        named = os.environ.get("CUDA_VISIBLE_DEVICES")
        self.visible = order if named is None else [order[int(entry)] for entry in named.split(",") if entry]

    def cuDriverGetVersion(self, out):
        put(out, 13000)

    def cuInit(self, flags):
        time.sleep(MACHINE.get("init_seconds", 0))
        return MACHINE.get("cuda_error") or 100 * (not self.visible)

    def cuGetErrorString(self, status, out):
        put(out, {802: b"system not yet initialized", 100: b"no CUDA-capable device is detected"}[status])

    def cuDeviceGetCount(self, out):
        put(out, len(self.visible))

    def cuDeviceGet(self, out, ordinal):
        put(out, self.visible[ordinal])

    def cuDeviceGetAttribute(self, out, attribute, device):
        major, minor = GPUS[device]["capability"]
        put(out, {75: major, 76: minor, 128: 1, 132: int(MACHINE.get("multicast", False))}[attribute])

    def cuDeviceGetName(self, buffer, size, device):
        buffer.value = GPUS[device]["name"].encode()

    def cuDeviceGetPCIBusId(self, buffer, size, device):
        buffer.value = f"0000:{bus(device)}".encode()


def library(name, *arguments, **options):
    fake = {"libnvidia-ml.so.1": Nvml, "libcuda.so.1": Cuda}.get(name)
    if fake and fake.__name__.lower() in MACHINE.get("lacks", ()):
        raise OSError(f"{name}: cannot open shared object file")
    return fake() if fake else _real_library(name, *arguments, **options)


ctypes.CDLL = library
