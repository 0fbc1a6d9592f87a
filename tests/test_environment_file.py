"""What `conda env create` and `make` ask pip for, on each system."""

import shlex
import subprocess

import pytest
import yaml
from packaging.requirements import Requirement
from support import ROOT


def is_asked_for(line, system, machine):
    marker = Requirement(line).marker
    return marker is None or marker.evaluate({"sys_platform": system, "platform_machine": machine})


@pytest.mark.parametrize(
    ("system", "machine", "has_flashinfer", "has_torch"),
    [("linux", "x86_64", True, True), ("darwin", "arm64", False, True), ("darwin", "x86_64", False, False)],
)
def test_no_system_is_asked_for_a_wheel_that_it_lacks(system, machine, has_flashinfer, has_torch):
    from_pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"][-1]["pip"]
    (flashinfer,) = (line for line in from_pip if line.startswith("flashinfer"))
    recipe = subprocess.check_output(["make", "--dry-run", "--always-make", ".venv/ready"], cwd=ROOT, text=True)
    (torch,) = (word for word in shlex.split(recipe) if word.startswith("torch"))
    assert (is_asked_for(flashinfer, system, machine), is_asked_for(torch, system, machine)) == (
        has_flashinfer,
        has_torch,
    )
