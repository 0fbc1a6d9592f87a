import subprocess
import sys
import sysconfig
from pathlib import Path

from lab import wait_until
from machines import bridged
from panels import finish, shown, upload
from support import example


def test_a_refused_check_or_report_leaves_no_earlier_result(opened, plug_in):
    plug_in(bridged())
    panel = opened("machine")
    assert "Bridged NVLink islands" in shown(panel)
    panel.command.value, panel.release.value, panel.gpus.value = "vllm serve m -tp 2", "vllm==0.26.0", "2 x H100 NVL"
    finish(panel.steps["check"], panel.check)
    panel.report.text.value = example("trtllm-page-size")
    wait_until(lambda: not panel.steps["comparison"].is_busy)
    assert "At risk of `mnnvl-null-multicast`" in shown(panel) and "lines pasted" in shown(panel)
    assert shown(opened("machine", after=panel)).partition("## Check")[2] == shown(panel).partition("## Check")[2]
    panel.command.value = "rm -rf x"
    assert "does not start vLLM" in finish(panel.steps["check"], panel.check)
    upload(panel.report, b"\x89PNG\r\n\x1a\n")
    assert "mnnvl-null-multicast" not in shown(panel) and "lines pasted" not in shown(panel)


def test_compare_uses_the_python_that_is_named(opened, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "engine"], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(tmp_path / "engine")}))
    (packages / "vllm-0.12.0.dist-info").mkdir()
    (packages / "vllm-0.12.0.dist-info/METADATA").write_text("Name: vllm\nVersion: 0.12.0\n")
    panel = opened("machine")
    panel.python.value = str(tmp_path / "engine/bin/python")
    panel.report.text.value = example("trtllm-page-size")
    finish(panel.steps["comparison"], panel.compare)
    assert "`0.12.0` | `0.11.0` |" in shown(panel) and "engine/bin/python" in shown(panel)


def test_a_quick_snapshot_is_taken_again_and_a_full_one_is_kept(opened, plug_in):
    first = opened("machine")
    plug_in(bridged())
    assert "Bridged NVLink islands" in shown(opened("machine", after=first))
    finish(first.steps["snapshot"], first.snapshot)
    assert "A full snapshot of this kernel's environment" in shown(opened("machine", after=first))
