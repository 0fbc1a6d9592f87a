"""Builders for the reports, wheels and indexes that the tests use."""

import base64
import io
import json
import os
import re
import zipfile
from pathlib import Path

import pytest

import diagtools
from diagtools.analysis.matching.catalogue import file_of, get_failure
from diagtools.engines.registry import ENGINES
from diagtools.engines.release_tables import newest_checked
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.run_scenarios import run_plan
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import get_release

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
STORED = ROOT / "tests" / "stored"
NEWEST = {engine.package: str(newest_checked(engine.package)) for engine in ENGINES}
FOUNDING = (
    "all2all-prepare-workspace",
    "mnnvl-null-multicast",
    "op-schema-enum-default",
    "topk-weights-int32",
    "trtllm-page-size",
)
ALL2ALL_ERROR = "AttributeError: 'FlashInferAllToAllManager' object has no attribute 'prepare_workspace'"
ILLEGAL_ACCESS = "torch.AcceleratorError: CUDA error: an illegal memory access was encountered"

# Each line of a report that gives something away, and the part that must not be shared. All are made up.
PLANTED = {
    "export HF_TOKEN=hf_QwErTyUiOpAsDfGhJkLzXcVbNm1928374650": "QwErTyUiOp",
    "marguerite@tanager-07:~$ vllm serve /home/marguerite/m -tp 2 --api-key fl4g-s3cret-v4lue": "fl4g-s3cret",
    "INFO 01-01 00:00:00 [utils.py:1] non-default args: {'api_key': ['dump-s3cret-77'], 'host': '10.44.55.66'}": "dump-s3cret",
    "Traceback (most recent call last):": "marguerite",
    '  File "/home/marguerite/.venv/lib/python3.12/site-packages/vllm/v1/engine/core.py", line 1, in run': "tanager",
    "OSError: tanager-07 (10.44.55.66) got Authorization: Bearer h3ader-s3cret-99 from m.g@corp-mail.example": "h3ader-s3cret",
    "at https://bot:url-s3cret-55@files.corp-net.example/x on GPU-5eed1234-aaaa-bbbb-cccc-0123456789ab": "url-s3cret",
}
LEAKS = (*PLANTED.values(), "10.44.55.66", "corp-mail", "corp-net", "5eed1234")

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the sample reports are not in ../shared")

only_in_ci = pytest.mark.skipif(not os.environ.get("CI"), reason="it is slow, or fetches gigabytes; set CI=1")


def example(failure_id):
    return file_of(get_failure(failure_id), "example.txt").read_text()


def leaky_report():
    return dump("0.26.0", gpu="NVIDIA H100 NVL", link="NV12") + "\n".join(PLANTED) + "\n"


def leaks_in(text):
    without_pictures = re.sub(r"iVBOR[\w+/=]+", "", text)
    return [leak for leak in LEAKS if leak in without_pictures]


def triage(text):
    result = diagtools.diagnose(text).to_dict()
    # The table of failures says which are predicted, so every test holds the rules to it.
    assert all(get_failure(found["id"]).predicts for found in result["findings"] if found["confidence"] == "at-risk")
    return result


def conclusions(result):
    """All of a diagnosis but the report's text that a shared notebook leaves out."""
    root = result["root_error"]
    frames = root and [(frame["file"], frame["line"], frame["function"]) for frame in root["frames"]]
    kept = {key: value for key, value in result.items() if key not in ("facts", "other_errors", "other_environments")}
    return {**kept, "root_error": root and {**root, "frames": frames}}


def confidences(text):
    return {finding["id"]: finding["confidence"] for finding in triage(text)["findings"]}


def causes(text):
    """The findings that claim to be in the log."""
    return {name: confidence for name, confidence in confidences(text).items() if confidence != "at-risk"}


def finding(text, failure_id):
    return next(found for found in triage(text)["findings"] if found["id"] == failure_id)


def matrix(count, link="NV18"):
    """`link` is a cell, or a function from two GPUs to one."""
    cell = link if callable(link) else lambda a, b: link
    header = "\t" + "\t".join(f"GPU{gpu}" for gpu in range(count)) + "\tCPU Affinity\tNUMA Affinity"
    rows = [
        "\t".join([f"GPU{a}", *(" X " if a == b else cell(a, b) for b in range(count)), "0-47", "0"])
        for a in range(count)
    ]
    return "\n".join([header, *rows]) + "\n"


def dump(vllm="0.11.0", flashinfer=None, python="3.12.3", gpu="NVIDIA B200", count=2, link="NV18", variables=""):
    lines = [
        "PyTorch version: 2.8.0+cu128",
        "CUDA used to build PyTorch: 12.8",
        "OS: Ubuntu 24.04 LTS (x86_64)",
        f"Python version: {python} (64-bit runtime)",
        "GPU models and configuration:",
        *(f"GPU {index}: {gpu}" for index in range(count)),
        *([f"[pip3] flashinfer-python=={flashinfer}"] if flashinfer else []),
        f"vLLM Version: {vllm}",
        "GPU Topology:",
        matrix(count, link) if link else "Could not collect",
        "Environment Variables",
        "CUDA_HOME=/usr/local/cuda",
        variables,
    ]
    return "\n".join(lines) + "\n\n"


def wheel_bytes(files, padding=0):
    """`padding` stands for the compiled libraries that lie between a real wheel's Python files."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for position, (name, source) in enumerate(files.items()):
            wheel.writestr(name, source)
            wheel.writestr(f"vllm/_C{position}.so", os.urandom(padding))
    return buffer.getvalue()


def released(project, version):
    """A real release. Offline this skips, except in CI, where a skipped reproducer would hide a fault."""
    try:
        return get_release(project, version)
    except UnavailableError as lack:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(lack))


def model_folder(parent, architecture, model_type, **config):
    """Transformers fills in the rest of the configuration."""
    config = {"architectures": [architecture], "model_type": model_type, "torch_dtype": "bfloat16", **config}
    (parent / model_type).mkdir(exist_ok=True)
    (parent / model_type / "config.json").write_text(json.dumps(config))
    return parent / model_type


def reproduced(failure_ids):
    """Run each failure's CPU reproducer, and return the results by id. It skips as `released` does."""
    plan = Plan.checked(failure_ids, quick=True)
    for failure in plan.failures:
        for _, releases in plan.paths(failure):
            for release in releases.items():
                released(*release)
    return {result.id: result for result in run_plan(plan, redact=True, progress=False)}


def cell_outputs(path, mime):
    cells = json.loads(Path(path).read_text())["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return ["".join(output["data"][mime]) for output in outputs if mime in output.get("data", {})]


def is_drawn(png):
    """A frame or a title alone is no figure: there must be edges in many rows and many columns."""
    from matplotlib.image import imread

    grey = imread(io.BytesIO(png))[:, :, :3].mean(axis=2)
    edges = abs(grey[1:, 1:] - grey[:-1, 1:] - grey[1:, :-1] + grey[:-1, :-1]) > 0.1  # a straight line has none
    return edges.any(axis=1).mean() > 0.1 and edges.any(axis=0).mean() > 0.1


def figures_in(page):
    """In a notebook's or a page's text."""
    return [base64.b64decode(png) for png in re.findall(r"iVBOR[\w+/=]+", page)]


def printed(text):
    """What the terminal shows of a report, on one line."""
    return " ".join(Terminal().diagnosis(diagtools.diagnose(text)).split())
