"""The confinement and the stand-ins change their whole process, so each test has a child of its own."""

import json
import os
import socket
import subprocess
import sys
import textwrap

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a replay needs Linux")
SIMULATE = """
from diagtools.harness.simulation import endings, machine
card = dict(name="NVIDIA B200", count=2, major=10, minor=0, memory=100 << 30, nvlink=True, multicast=True, cuda="12.9")
machine.simulate(dict(machine=card, missing_modules=[], compiled_modules=["engine_C"], trusts_own_code=False, has_old_python=False))
import torch
"""


def run(tmp_path, script, setup=""):
    """Return the script's `result`, and what it told the parent."""
    (tmp_path / "home").mkdir()
    source = f"{setup}\n{textwrap.dedent(script)}\nimport json; print(json.dumps(dict(result=result)))"
    variables = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(ROOT), "PATH": os.defpath}
    done = subprocess.run([sys.executable, "-c", source], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *told, last = map(json.loads, done.stdout.splitlines())
    return last["result"], told


def test_a_confined_child_has_its_home_and_nothing_else(tmp_path):
    (tmp_path / "secret").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        result, _ = run(
            tmp_path,
            f"""
            import pathlib, socket, subprocess, sys
            from diagtools.harness.simulation import confinement
            confinement.confine([folder for folder in sys.path if folder])
            outside, result = pathlib.Path({str(tmp_path)!r}), []
            for name, attempt in dict(
                own_file=lambda: (pathlib.Path.home() / "a").write_text("x"),
                read=(outside / "secret").read_text,
                read_through_home=(outside / "home/../secret").read_text,
                write=lambda: (outside / "new").write_text("x"),
                remove=(outside / "secret").unlink,
                program=lambda: subprocess.run(["true"]),
                connect=lambda: socket.create_connection({server.getsockname()}),
            ).items():
                try:
                    attempt()
                    result.append(name)
                except OSError:
                    pass
            """,
        )
    assert result == ["own_file"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "secret"]


def test_the_gpu_counts_memory_checks_shapes_and_keeps_small_values(tmp_path):
    pytest.importorskip("torch")
    result, _ = run(
        tmp_path,
        """
        import pynvml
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
        result["free_again"] = torch.cuda.mem_get_info()[0] >> 30
        """,
        SIMULATE,
    )
    expected = {"name": "NVIDIA B200", "free_gib": 68, "device": "cuda:0", "small": [0, 2, 4], "refuses_shapes": True}
    assert result == {**expected, "free_again": 100}


def test_an_error_or_a_choice_that_a_stand_in_had_a_say_in_is_marked(tmp_path):
    pytest.importorskip("torch")
    result, told = run(
        tmp_path,
        """
        import engine_C

        def plain_check():
            raise ValueError("192 is not divisible by 128")

        def check_after_a_guess():
            assert not torch.ops._C.cutlass_supports_fp4(100), "the kernel is wrong"

        def uses_a_result():
            torch.cat([torch.ones(2), engine_C.kernel()])

        def select_fp8_moe_backend():
            return engine_C.is_usable()

        select_fp8_moe_backend()
        result = {}
        for function in (plain_check, check_after_a_guess, uses_a_result):
            try:
                function()
            except Exception as error:
                described = endings.describe(error)
                result[function.__name__] = [key for key in ("ours", "doubt", "deliberate") if described[key]]
        """,
        SIMULATE,
    )
    assert result["plain_check"] == ["deliberate"]
    assert result["check_after_a_guess"] == ["doubt", "deliberate"]
    assert result["uses_a_result"] == ["ours", "doubt"]
    assert [entry["steered"] for entry in told if "steered" in entry] == [{"moe": "engine_C"}]
