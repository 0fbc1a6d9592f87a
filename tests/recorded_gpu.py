"""In place of a GPU reproducer, in the real child: it gives back what the GPU answered to the same question."""

import ast
import json
import os
import sys
from pathlib import Path

from diagtools.upstream.observation import Observation


def run(sandbox, rank, **keywords):
    recording = json.loads(Path(os.environ["RECORDING"]).read_text())
    real = ast.parse(Path(os.environ["REPRODUCER"]).read_text())
    (function,) = (node for node in real.body if getattr(node, "name", "") == "run")
    assert keywords.keys() == {argument.arg for argument in function.args.kwonlyargs}

    packages = {build.project: build.version for build in sandbox._builds.values()}
    if "flashinfer" in sys.modules:
        packages["flashinfer-python"] = sys.modules["flashinfer"].__version__
    names = {name for one in recording["runs"] for name in one["settings"]}
    settings = {name: value for name, value in {**os.environ, **keywords}.items() if name in names}
    (answer,) = (one for one in recording["runs"] if (one["packages"], one["settings"]) == (packages, settings))

    sandbox.log += answer["log"]
    sandbox.files_run += answer["files_run"]
    error = answer["error"] and type(answer["error"]["type"], (Exception,), {})(answer["error"]["message"])
    return Observation(answer["summary"], answer["saw"], answer["observed"], error)
