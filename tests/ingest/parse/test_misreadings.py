"""Facts and errors in the forms that were once misread."""

import json

import pytest
from support import dump, printed, triage

import diagtools

LAYER = 'Traceback (most recent call last):\n  File "/v/site-packages/vllm/model_executor/layers/linear.py", line 9, in forward\n    run()\nValueError: x\n'


@pytest.mark.parametrize(
    ("text", "package", "version"),
    [
        ("vLLM (failing) : 0.21.0\nvLLM (working) : 0.20.1", "vllm", "0.21.0"),
        ("vLLM (working) : 0.20.1\nvLLM (failing) : 0.21.0", "vllm", "0.21.0"),
        ("**Engine:** vLLM Nightly (v0.19.2rc1.dev8+gabc1234)", "vllm", "0.19.2rc1.dev8+gabc1234"),
        ("\u955c\u50cf\u662f`hub.example/ms/ms:cuda12.8.1-torch2.10.0-sglang0.5.9-x1.2.3`", "sglang", "0.5.9"),
        ("\u4f7f\u7528vllm\u7248\u672c\uff1a0.11.0\u542f\u52a8", "vllm", "0.11.0"),
        ("My env is called py-vllm0.17.1", "vllm", None),
    ],
)
def test_a_typed_version(text, package, version):
    assert triage(text)["system"]["packages"].get(package) == version


def test_pythons_version_in_a_run_on_line():
    system = triage("\u7cfb\u7edf\uff1aUbuntu22.04Python\u7248\u672c\uff1a3.12.3 vLLM\u7248\u672c\uff1a0.11.0")[
        "system"
    ]
    assert (system["python"], system["packages"]) == ("3.12.3", {"vllm": "0.11.0"})


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("4 GPU (NVIDIA H20)", ["NVIDIA H20"] * 4),
        ("Hardware: 1x NVIDIA A100 80 GB, AMD EPYC", ["NVIDIA A100 80GB"]),
        ("a single RTX 3090 (SM86)", ["RTX 3090"]),
        ("on 8 H100 GPUs", ["H100"] * 8),
        ("2x RTX PRO 6000 Max-Q", ["RTX PRO 6000"] * 2),
        ("two DGX Spark", ["GB10"]),
        ("on 2 H20 nodes", []),
        ("with TP 4 H100 is slow", []),
    ],
)
def test_typed_gpus(text, gpus):
    assert [gpu["name"] for gpu in triage(text)["system"]["gpus"] or ()] == gpus


@pytest.mark.parametrize(("name", "count"), [("GB10", 1), ("DGX Spark", 1), ("GH200", 1), ("GB200", 4), ("B200", 8)])
def test_a_gpu_set_by_hand_has_the_count_of_its_machine(name, count):
    assert len(diagtools.diagnose("x", given={"gpu": name}).report.system.gpus) == count


def test_a_version_in_the_text_that_is_not_the_dumps_gets_a_note():
    assert "The text names vLLM `0.12.0`" in str(triage(f"It fails on vLLM 0.12.0.\n\n{dump('0.11.0')}")["warnings"])
    assert triage(f"It works on vLLM 0.12.0.\n\n{dump('0.11.0')}")["warnings"] == []


@pytest.mark.parametrize(
    ("text", "engine"),
    [
        (f"python -m sglang.launch_server --model-path m\n{LAYER}", "sglang"),
        (f"vllm serve m\n{LAYER}", "vllm"),
        ("sglang==0.4.5, vllm==0.8.4. It is slow.", "sglang"),
        ("SGLang ignores `stop`. Earlier SGLang builds did not.", "sglang"),
        ("FlashInfer's FlashInfer kernel is slow in vLLM, and in vLLM only with FlashInfer.", None),
        (
            json.dumps(
                {
                    "number": 2,
                    "title": "Slow",
                    "body": "vllm 0.8.4",
                    "url": "https://github.com/sgl-project/sglang/issues/2",
                }
            ),
            "sglang",
        ),
    ],
)
def test_the_engine_of_a_report(text, engine):
    assert triage(text)["engine"] == engine


def test_one_engines_failure_is_not_suggested_where_the_engine_is_unknown():
    text = "Garbage output\n\nflashinfer-python==0.6.7\n8x B200"
    told = str(diagtools.diagnose(text, given={"model": "deepseek-ai/DeepSeek-R1"}))
    assert "routing-bias" not in told
    assert "routing-bias" in str(diagtools.diagnose(text, given={"model": "deepseek-ai/DeepSeek-R1", "vllm": "0.19.0"}))


def test_a_version_that_fails_in_one_row_is_not_the_good_one():
    table = (
        "sglang: 0.5.9\n\n| version | mode | result |\n|--|--|--|\n| 0.5.8 | TP | works |\n{}| 0.5.9 | DP | fails |\n"
    )
    assert triage(table.format(""))["regression"]["good"] == "0.5.8"
    for result in ("fails", "garbage", "OOM"):
        assert triage(table.format(f"| 0.5.8 | DP | {result} |\n"))["regression"] is None


@pytest.mark.parametrize("before", ["....", "tests/test_moe.py::test_a[1] ", "Loading weights"])
def test_a_fatal_signal_in_mid_line_is_a_crash(before):
    stack = 'Current thread 0x00007f0000002740 (most recent call first):\n  File "/v/site-packages/flashinfer/norm.py", line 30 in rmsnorm\n'
    result = triage(f"{before}Fatal Python error: Segmentation fault\n\n{stack}")
    assert (result["report_kind"], result["clues"]["signal"], result["crash_site"]["function"]) == (
        "crash",
        "SIGSEGV",
        "rmsnorm",
    )


@pytest.mark.parametrize(
    ("message", "telling"),
    [
        (
            "RuntimeError: ninja exited with status 1\nstdout:\n[1/2] nvcc -c a.cu\na.cu:9:1: error: no such type",
            "no such type",
        ),
        (
            "RuntimeError: ninja exited with status 1\n\nFAILED: a.so\n/usr/bin/ld: cannot find -lcudart",
            "cannot find -lcudart",
        ),
        ("RuntimeError: marlin_gemm,\n/w/ops.cu:768,\nsize_k = 256, is not divisible", "size_k = 256"),
        ("ValueError: The size of the hidden state is\n4096 where 2048 was expected", "4096 where 2048"),
        ("ValueError: No valid backend was found.\nReasons: {A: [head size]}", "head size"),
    ],
)
def test_the_line_that_says_why_is_shown(message, telling, cli, tmp_path):
    (tmp_path / "report.txt").write_text(f"{message}\n")
    cli("triage", tmp_path / "report.txt", "-o", tmp_path / "reply.md")
    assert telling in printed(message) and telling in (tmp_path / "reply.md").read_text()


def test_frames_under_their_error_are_its_own_unless_another_ends_them():
    text = 'RuntimeError: no room\n  File "vllm/a.py", line 1, in outer\n  File "vllm/b.py", line 2, in inner\n'
    assert triage(text)["crash_site"]["function"] == "inner"
    assert triage(f"{text}    run()\nKeyError: 1\n")["root_error"]["frames"] == []


def test_the_name_of_a_cuda_error_in_a_sentence_is_an_error():
    assert triage("Warm-up ends with `cudaErrorIllegalAddress`.")["findings"][0]["id"] == "illegal-memory-access"
    assert triage("Do you ever get cudaErrorIllegalAddress?")["root_error"] is None


def test_a_crash_that_is_said_to_be_gone_is_not_the_trouble():
    assert (
        triage("On 0.29.0:\nThe crash of 0.28.0 is gone, but it returns random tokens.")["report_kind"]
        == "wrong-output"
    )


@pytest.mark.parametrize(
    ("model", "backend"),
    [
        ("mistralai/Mamba-Codestral-7B-v0.1", "unknown"),
        ("/qwen/ours", "unknown"),
        ("mistralai/Devstral-Small", "FLASH_ATTN"),
    ],
)
def test_only_a_models_own_name_tells_its_attention(model, backend):
    assert triage(f"{dump('0.20.1', gpu='NVIDIA A100')}vllm serve {model}")["decisions"][1]["outcome"] == backend


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("csrc/macro.h:46:10: fatal error: cuda_runtime_api.h: No such file or directory", "install"),
        ("#24 812.3 /usr/bin/ld: cannot find -lcuda: No such file or directory", "install"),
        ("\u00d7 No solution found when resolving dependencies:", "install"),
        (
            "Loading shards: 50% | 2/4 [00:03<00:03]run.sh: line 9:  4242 Segmentation fault      (core dumped) python3 -m sglang.launch_server",
            "crash",
        ),
    ],
)
def test_an_error_that_python_did_not_raise(line, kind):
    diagnosis = diagtools.diagnose(f"Please see:\n```\n{line}\n```\n")
    assert diagnosis.report_kind == kind and diagnosis.report.errors[0].headline[-20:] in line


def test_of_tritons_error_the_reason_is_shown_and_not_the_kernel():
    error = "triton.compiler.errors.CompilationError: at 19:16:\n    a = tl.load(p)\n\n    r = tl.arange(0, n)\n"
    reason = "arange's range must be a power of 2"
    assert reason in printed(f"```\n{error}        ^\n{reason}\n```\n")
    assert "tl.arange" not in printed(f"```\n{error}```\n")


def test_versions_in_the_columns_of_a_table():
    table = "vLLM crashes\n\n| | vllm 0.25.0 | vllm 0.25.1 |\n|---|---|---|\n| Start | works | crashes |\n"
    regression = diagtools.diagnose(table).report.regression
    assert (regression.good, regression.bad) == ("0.25.0", "0.25.1")
    assert diagtools.diagnose("vllm 0.25.1 crashes. vllm 0.25.0 should work.").report.regression is None


def test_the_count_of_gpus_under_its_own_label():
    gpus = diagtools.diagnose("vllm 0.26.0\n\nGPU type: L40S\nNumber of GPUs: 4\n").report.system.gpus
    assert len(gpus) == 4 and "L40S" in gpus[0].name


def test_a_backlogs_row_has_the_line_that_says_why(tmp_path):
    why = "/usr/bin/ld: cannot find -lcuda: No such file or directory"
    (tmp_path / "1.txt").write_text(f"RuntimeError: ninja exited with status 1\nstdout:\n{why}\n")
    assert diagtools.triage_backlog(tmp_path).reports[0].error.endswith(why)
