"""The stand-ins change their whole process, so each test has a child of its own."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from support import ROOT, only_in_ci

pytestmark = [only_in_ci, pytest.mark.skipif(sys.platform != "linux", reason="a replay needs Linux")]
SIMULATE = """
from diagtools.harness.simulation.observers import heard_errors
from diagtools.harness.simulation.machine import assembly
card = dict(name="NVIDIA B200", count=4, major=10, minor=0, memory=100 << 30, nvlink=True, multicast=MULTICAST, cuda="12.9")
card |= dict(multiprocessors=148, max_threads_per_multiprocessor=2048, shared_memory_per_block=1, l2_bytes=1, is_integrated=False)
job = dict(machine=card, missing_modules=[], compiled_modules=["engine_C"], unmet={}, trusts_own_code=False)
assembly.simulate(dict(job, has_old_python=False))
import torch
"""


def run(tmp_path, script, setup=SIMULATE, multicast=True):
    """Return the script's `result`, and what it told the parent. It is run as a module of an engine."""
    pytest.importorskip("torch")
    (tmp_path / "home").mkdir()
    source = f"{setup.replace('MULTICAST', str(multicast))}\n{textwrap.dedent(script)}\n"
    (tmp_path / "vllm.py").write_text(f"{source}import json; print(json.dumps(dict(result=result)))")
    variables = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(ROOT), "PATH": os.defpath}
    command = [sys.executable, "-c", "import vllm"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    *told, last = map(json.loads, done.stdout.splitlines())
    return last["result"], told


def test_the_gpu_counts_memory_checks_shapes_and_keeps_small_values(tmp_path):
    result, _ = run(
        tmp_path,
        """
        import gc, pynvml
        pynvml.nvmlInit()
        weight = torch.empty(1 << 15, 1 << 19, dtype=torch.bfloat16, device="cuda")
        result = dict(
            name=pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(1)),
            free_gib=torch.cuda.mem_get_info()[0] >> 30,
            device=str((weight.T @ weight[:, :4]).device),
            small=(torch.arange(3, device="cuda") * 2).tolist(),
        )
        try:
            weight @ weight
        except RuntimeError:
            result["refuses_shapes"] = True
        del weight
        gc.collect()
        result["free_again"] = torch.cuda.mem_get_info()[0] >> 30
        """,
    )
    expected = {"name": "NVIDIA B200", "free_gib": 67, "device": "cuda:0", "small": [0, 2, 4], "refuses_shapes": True}
    assert result == {**expected, "free_again": 99}


def test_the_gpu_is_there_in_every_thread_and_process(tmp_path):
    result, _ = run(
        tmp_path,
        """
        import concurrent.futures, multiprocessing

        def where(queue=None):
            seen = [str(torch.ones(2, device="cuda").device), torch.cuda.get_device_properties(0).multi_processor_count]
            return queue.put(seen) if queue else seen

        def on_the_third(queue):
            torch.cuda.set_device(2)
            where(queue)

        spawn = multiprocessing.get_context("spawn")
        queue = spawn.Queue()
        spawn.Process(target=on_the_third, args=(queue,)).start()
        result = [concurrent.futures.ThreadPoolExecutor().submit(where).result(), queue.get(), where()]
        """,
    )
    assert result == [["cuda:0", 148], ["cuda:2", 148], ["cuda:0", 148]]


def test_a_weight_that_is_made_late_is_on_the_gpu_and_counts(tmp_path):
    result, _ = run(
        tmp_path,
        """
        with torch.device("cuda"):
            remembered = torch.get_default_device()
            early = torch.empty(1 << 30, dtype=torch.float8_e4m3fn, device="meta")
        before = torch.cuda.memory_allocated()
        with remembered:
            late = torch.empty_strided(early.shape, early.stride(), dtype=early.dtype)
        torch.empty(1 << 29, device="cuda")
        result = [before, torch.cuda.memory_allocated() >> 30, torch.cuda.max_memory_allocated() >> 30]
        """,
    )
    assert result == [0, 1, 3]


@pytest.mark.parametrize("multicast", [True, False])
def test_the_driver_and_symmetric_memory_have_multicast_only_if_the_machine_has(tmp_path, multicast):
    script = """
        import torch.distributed._symmetric_memory as symmetric
        from cuda.bindings import driver
        torch.distributed.init_process_group("nccl", world_size=4, rank=0)
        handle = symmetric.rendezvous(symmetric.empty(8, device="cuda"), torch.distributed.group.WORLD)
        asked = driver.cuDeviceGetAttribute(driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 0)
        result = [bool(handle.multicast_ptr), bool(asked[1]), driver.cuMulticastCreate(None)[0] == 0]
        """
    assert run(tmp_path, script, multicast=multicast)[0] == [multicast] * 3


def test_ranks_that_run_exchange_values_and_a_copy_gives_its_originals(tmp_path):
    result, _ = run(
        tmp_path,
        """
        import multiprocessing, torch.distributed as dist
        from diagtools.harness.simulation.machine import ranks

        def rank(number, queue):
            dist.init_process_group("nccl", "tcp://127.0.0.1:1", world_size=4, rank=number)
            names, total, sent = [None] * 4, torch.tensor([number + 1]), torch.tensor([number])
            dist.all_gather_object(names, f"rank {number}")
            dist.all_reduce(total)
            dist.send(sent + 7, 2) if number == 0 else dist.recv(sent, 0)
            queue.put([number, names, total.item(), sent.item()])
            dist.barrier()

        ranks.lay_out(4, 2, [])
        queue = multiprocessing.Queue()
        for number in (0, 2):
            multiprocessing.Process(target=rank, args=(number, queue), daemon=True).start()
        result = sorted([queue.get(), queue.get()])
        """,
    )
    names = ["rank 0", "rank 0", "rank 2", "rank 2"]
    assert result == [[0, names, 8, 0], [2, names, 8, 7]]


def test_an_error_is_ours_by_the_values_that_reached_it_and_not_by_its_words(tmp_path):
    result, told = run(
        tmp_path,
        """
        import engine_C, importlib.util

        def plain_check():
            raise ValueError("the meta tokenizer's .so is not installed")

        def wrong_name_after_a_kernel():
            engine_C.kernel(torch.ones(2, device="cuda"))
            return plain_check.prepare_workspace

        def wrong_shape():
            torch.empty(1 << 15, 3, device="cuda") @ torch.empty(4, 2, device="cuda")

        def check_after_a_guess():
            is_supported = torch.ops._C.cutlass_supports_fp4(100)
            assert not is_supported, "192 is not divisible by 128"

        def check_of_what_a_kernel_wrote():
            counts = torch.zeros(2, dtype=torch.int32, device="cuda")
            engine_C.kernel(counts)
            verify(counts.sum().item())

        def verify(count):
            if count == 0:
                raise ValueError("no token was routed")

        def uses_a_result():
            torch.cat([torch.ones(2), engine_C.kernel()])

        def needs_a_library():
            if importlib.util.find_spec("some_kernels") is None:
                raise ValueError("192 is not divisible by 128")

        def select_fp8_moe_backend():
            return engine_C.is_usable()

        select_fp8_moe_backend()
        result = {}
        for function in (
            *(plain_check, wrong_name_after_a_kernel, wrong_shape, check_after_a_guess),
            *(check_of_what_a_kernel_wrote, uses_a_result, needs_a_library),
        ):
            try:
                function()
            except Exception as error:
                described = heard_errors.describe(error)
                result[function.__name__] = next((key for key in ("ours", "doubt") if described[key]), "theirs")
        """,
    )
    assert result == {
        **dict.fromkeys(("plain_check", "wrong_name_after_a_kernel", "wrong_shape"), "theirs"),
        **dict.fromkeys(("check_after_a_guess", "check_of_what_a_kernel_wrote", "needs_a_library"), "doubt"),
        "uses_a_result": "ours",
    }
    assert [entry["steered"] for entry in told if "steered" in entry] == [{"moe": "engine_C"}]


def test_an_engine_that_waits_for_a_dead_thread_or_for_nothing_is_ended_with_its_stacks(tmp_path):
    script = """
        import threading
        from diagtools.harness.simulation import supervisor

        def waits_for_ever():
            threading.Event().wait()

        def engine():
            if THREAD_DIES:
                threading.Thread(target=lambda: 1 / 0).start()
            waits_for_ever()

        supervisor._QUIET_SECONDS, supervisor._SECONDS_AFTER_AN_ERROR = 3, 1
        import os, signal
        os.setpgrp()
        supervisor.supervise(dict(port=1, workload=dict(script=None, client=None, serves=False)), engine, None)
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.killpg(0, signal.SIGTERM)
        result = None
        """
    for name in ("dies", "waits"):
        (tmp_path / name).mkdir()
    _, dies = run(tmp_path / "dies", script, "THREAD_DIES = True")
    _, waits = run(tmp_path / "waits", script, "THREAD_DIES = False")
    assert dies[0]["error"]["type"] == "ZeroDivisionError" and not any("hung" in entry for entry in dies)
    assert "in waits_for_ever" in waits[0]["stacks"]["process 1"]


def test_an_engine_that_only_fills_its_memory_does_not_hang(tmp_path):
    script = """
        import time
        from diagtools.harness.simulation import supervisor

        def engine():
            blocks = []
            for _ in range(12):
                blocks.append(b"x" * (16 << 20))
                time.sleep(0.5)

        supervisor._QUIET_SECONDS, supervisor._GROWTH = 3, 8 << 20
        supervisor.supervise(dict(port=1, workload=dict(script=None, client=None, serves=False)), engine, None)
        result = None
        """
    assert run(tmp_path, script, setup="")[1][0] == {"rank": None, "engine_status": 0}
