"""What docs/development.md promises of a new engine."""

import json
import shutil
import subprocess
import sys

from support import ROOT

RECORD = """
from diagtools.engines.engine import Server

ACME = Server(
    name="acme", package="acme", title="Acme", oldest_swept="1", oldest_in_tables="1", oldest_with_defaults="1",
    launch_pattern=r"acme\\s+serve", launch_words=("acme serve",), image="acme/acme",
    compiled_modules=(), link_marks=(), oldest_replayed="1", repository="acme/acme", usual_port=1,
)
"""
REPORT = """acme==2.0.0
acme serve m -tp 2
Traceback (most recent call last):
  File "/venv/site-packages/acme/core.py", line 3, in step
    row = rows[key]
KeyError: 1
"""


def test_a_record_and_its_tables_are_enough_to_triage_a_new_engine(tmp_path):
    package = shutil.copytree(ROOT / "diagtools", tmp_path / "diagtools", ignore=shutil.ignore_patterns("__pycache__"))
    registry = package / "engines/registry.py"
    registry.write_text(registry.read_text().replace("\nENGINES = (", f"{RECORD}\nENGINES = (ACME, "))
    (package / "engines/tables/acme-releases.json").write_text('{"1.0": {}}')
    (package / "engines/tables/acme-defaults.json").write_text('{"releases": "1.0", "defaults": {}}')
    command = [sys.executable, "-m", "diagtools", "triage", "-", "--json"]
    result = json.loads(subprocess.run(command, input=REPORT, capture_output=True, text=True, cwd=tmp_path).stdout)
    assert (result["engine"], result["crash_site"]["file"]) == ("acme", "acme/core.py")
    assert result["settings"] == {"model": "m", "tensor_parallel_size": "2"}
    assert "Acme `2.0.0` is newer than 1.0" in result["warnings"][0]
