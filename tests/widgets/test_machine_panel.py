import subprocess
import sys
import sysconfig
from pathlib import Path

from lab import wait_until
from machines import bridged, no_driver
from panels import answer_with, finish, shown, upload
from support import example

from diagtools.output.views.render.blocks import Folded
from diagtools.util.errors import InputError


def test_after_a_refusal_the_earlier_result_is_kept_but_not_given_as_the_answer(opened, plug_in):
    plug_in(bridged())
    panel = opened("machine")
    assert "Bridged NVLink islands" in shown(panel)
    panel.command.value, panel.release.value, panel.gpus.value = "vllm serve m -tp 2", "vllm==0.26.0", "2 x H100 NVL"
    finish(panel.steps["check"], panel.check)
    panel.report.text.value = example("trtllm-page-size")
    wait_until(lambda: not panel.steps["comparison"].is_busy)
    assert "At risk of `mnnvl-null-multicast`" in shown(panel) and "lines pasted" in shown(panel)
    panel.command.value = "rm -rf x"
    assert "does not start vLLM" in finish(panel.steps["check"], panel.check)
    upload(panel.report, b"\x89PNG\r\n\x1a\n")
    for one in (panel, opened("machine", after=panel)):
        for kind in ("check", "comparison"):
            (fold,) = one.steps[kind].result.blocks
            assert isinstance(fold, Folded) and fold.title.startswith("An earlier result")
        assert "At risk of `mnnvl-null-multicast`" in shown(one) and "lines pasted" in shown(one)


def test_the_example_does_not_stand_in_for_a_check_that_runs_or_fails(opened, plug_in, monkeypatch):
    def refuse(job, arguments):
        while_running.append(shown(panel))
        raise InputError("no such launch")

    plug_in(no_driver())
    panel, while_running = opened("machine"), []
    assert "An example." in shown(panel)
    answer_with(monkeypatch, refuse)
    finish(panel.steps["check"], panel.check)
    assert "mnnvl-null-multicast" not in while_running[0] + shown(panel)


def test_compare_uses_the_python_that_is_named(opened, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "engine"], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(tmp_path / "engine")}))
    (packages / "vllm-0.12.0.dist-info").mkdir()
    (packages / "vllm-0.12.0.dist-info/METADATA").write_text("Name: vllm\nVersion: 0.12.0\n")
    panel = opened("machine")
    panel.python.value = str(tmp_path / "engine/bin/python")
    panel.report.text.value = example("trtllm-page-size")
    finish(panel.steps["comparison"], panel.compare)
    assert "`0.12.0` | `0.11.0` |" in shown(panel) and ">/bin/python" in shown(panel)


def test_a_quick_snapshot_is_taken_again_and_a_full_one_is_kept(opened, plug_in):
    first = opened("machine")
    plug_in(bridged())
    assert "Bridged NVLink islands" in shown(opened("machine", after=first))
    finish(first.steps["snapshot"], first.snapshot)
    assert "which may not be these" not in shown(first)
    state = first.link.outputs[0]["metadata"]["diagtools_panel"]
    state["name"] = state["name"].replace("the kernel's", "this kernel's")  # as it was once saved
    later = shown(opened("machine", after=first))
    assert "**Saved earlier.** A full snapshot of the kernel's" in later and "which may not be these" in later
