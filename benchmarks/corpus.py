"""Made-up logs and reports, the same on every run."""

from __future__ import annotations

import random
from collections.abc import Iterator
from pathlib import Path

from diagtools.analysis.matching.catalogue import all_failures, example_of

CRASH = "the planted crash"
_FILES = ("v1/engine/core", "v1/worker/gpu_worker", "v1/worker/gpu_model_runner", "model_executor/models/llama")
_GPUS = ("NVIDIA H100 80GB HBM3", "NVIDIA B200", "NVIDIA A100-SXM4-80GB", "NVIDIA H200")
_RELEASES = ("0.11.0", "0.14.1", "0.19.1", "0.26.0", "0.30.0", "0.26.1.dev12+g1234567")
_LIBRARIES = ("cublas", "cuda-cupti", "cuda-nvrtc", "cuda-runtime", "cudnn", "cufft", "curand", "cusolver", "nccl")


def _prefix(draw: random.Random, process: str, level: str) -> str:
    clock = ":".join(f"{draw.randrange(24):02}" for _ in range(3))
    return f"({process} pid={draw.randrange(100, 104)}) {level} 03-04 {clock} [core.py:{draw.randrange(999)}] "


def healthy_line(draw: random.Random) -> str:
    """Return one line of a busy server's log."""
    request = f"chatcmpl-{draw.getrandbits(128):032x}"
    client = f"10.0.{draw.randrange(255)}.{draw.randrange(255)}:{draw.randrange(60000)}"
    said = draw.choice(
        (
            f"Engine 000: Avg generation throughput: {draw.random() * 900:.1f} tokens/s, Running: {draw.randrange(99)}",
            f"Received request {request}: params: SamplingParams(n=1, temperature=0.7, max_tokens=512)",
            f"Added request {request}.",
            f"Aborted request {request}.",
            f'{client} - "POST /v1/chat/completions HTTP/1.1" 200 OK',
        )
    )
    return f"{_prefix(draw, 'APIServer', 'INFO')}{said}\n"


def traceback(draw: random.Random, error: str, process: str = "Worker_TP0", serving: bool = False) -> str:
    """Return a traceback of twelve frames that ends in `error`."""
    lines = ["Traceback (most recent call last):"]
    for depth in range(12):
        file = "entrypoints/openai/serving_chat" if serving else _FILES[depth // 3]
        lines.append(f'  File "/opt/venv/lib/python3.12/site-packages/vllm/{file}.py", line {depth + 9}, in f{depth}')
        lines += ["    output = self.step(batch)", "             ^^^^^^^^^^^^^^^^"]
    prefix = _prefix(draw, process, "ERROR")
    return "".join(f"{prefix}{line}\n" for line in (*lines, error))


def write_log(path: Path, megabytes: int, *, only_tracebacks: bool = False) -> None:
    """Write a busy server's log, with a refused request every 250 kB and one crash two thirds of the way through."""
    draw = random.Random(0)

    def block() -> Iterator[str]:
        if only_tracebacks:
            yield from (traceback(draw, f"RuntimeError: {CRASH}", f"Worker_TP{rank % 8}") for rank in range(56))
        else:
            yield from (healthy_line(draw) for _ in range(1900))
            yield traceback(draw, f"ValueError: The prompt has {draw.randrange(10**6)} tokens.", "APIServer", True)

    blocks = ["".join(block()) for _ in range(40)]
    with path.open("w") as log:
        log.write(dump(draw) + "INFO:     Application startup complete.\n")
        for share, ending in ((2 / 3, traceback(draw, f"RuntimeError: {CRASH}")), (1, "")):
            while log.tell() < share * megabytes * 1e6:
                log.write(draw.choice(blocks))
            log.write(ending)


def dump(draw: random.Random) -> str:
    """Return a dump with as many lines of each kind as vLLM's collect_env prints."""
    count, gpu = draw.choice((1, 2, 4, 8)), draw.choice(_GPUS)
    columns = [f"GPU{index}" for index in range(count)]
    lines = [
        *("Collecting environment information...", "OS : Ubuntu 24.04.1 LTS (x86_64)", "GCC version : 13.3.0"),
        *("PyTorch version : 2.11.0+cu130", "CUDA used to build PyTorch : 13.0", "Python version : 3.12.3"),
        "GPU models and configuration :",
        *(f"GPU {index}: {gpu}" for index in range(count)),
        *(f"Nvidia driver version : 580.{draw.randrange(200)}.06", "Architecture: x86_64", "Model name: AMD EPYC 9654"),
        *(f"Processor detail {index}:{' ' * 20}{draw.random()} (Not affected)" for index in range(40)),
        "Flags: " + " ".join(f"f{draw.getrandbits(24):x}" for _ in range(180)),
        *(f"[pip3] nvidia-{name}-cu{major}==13.{draw.randrange(9)}.1.4" for name in _LIBRARIES for major in (12, 13)),
        *(f"vLLM Version : {draw.choice(_RELEASES)}", "GPU Topology:", "\t".join(["", *columns, "CPU Affinity"])),
        *("\t".join([row, *(" X " if row == other else "NV18" for other in columns), "0-47"]) for row in columns),
        *("Environment Variables", f"LD_LIBRARY_PATH=/home/u{draw.randrange(9999)}/lib", "NCCL_CUMEM_ENABLE=0"),
        *("", f"vllm serve org/Llama-{draw.randrange(99)}B -tp {count} \\", "  --max-model-len 8192", ""),
    ]
    return "\n".join(lines) + "\n"


def issue(number: int) -> str:
    """Return a report of about 14 kB: a dump, a command, some log and a crash.

    One in six is a known failure, and no two are alike.
    """
    draw = random.Random(number)
    text = "### Your current environment\n" + dump(draw) + "".join(healthy_line(draw) for _ in range(25))
    if number % 6 == 0:
        return example_of(draw.choice(all_failures()).id) + "\n" + text
    name = "".join(draw.choices("ghijklmn", k=2))
    return text + traceback(draw, f"AttributeError: 'Layer' object has no attribute '{name}'")
