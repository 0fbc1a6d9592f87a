"""Advice and questions must not be what the report refutes."""

import pytest
from support import ILLEGAL_ACCESS, dump, example, finding, printed, triage

import diagtools
from diagtools.analysis.settings.fit_advice import fitted_to_the_report

VLLM = dump("0.26.0") + "vllm serve org/m\n"
SGLANG = "sglang: 0.5.9\n\npython -m sglang.launch_server --model-path org/m"
NCCL_TIMEOUT = "[rank3]:[E227 16:30:43.5 ProcessGroupNCCL.cpp:616] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, Timeout(ms)=600000)"


@pytest.mark.parametrize(
    ("said", "not_asked"),
    [
        ("(That stack is from a run with `CUDA_LAUNCH_BLOCKING=1`.)", "CUDA_LAUNCH_BLOCKING"),
        ("I enabled launch blocking to get this trace.", "CUDA_LAUNCH_BLOCKING"),
        ("It still crashes with --enforce-eager.", "--enforce-eager"),
        ("Disabling CUDA graphs makes no difference.", "--enforce-eager"),
        ("What I tried:\n- `--enforce-eager`\n- another driver", "--enforce-eager"),
        ("\u52a0\u4e0a --enforce-eager \u8fd8\u662f\u62a5\u9519", "--enforce-eager"),
        ("dmesg shows no Xid.", "Xid"),
        ("| Run | Result |\n|---|---|\n| --enforce-eager | crashes |", "--enforce-eager"),
        ("Setting enforce_eager=True changes nothing.", "--enforce-eager"),
    ],
)
def test_what_was_tried_is_not_asked_for(said, not_asked):
    report = f"{VLLM}```\n{ILLEGAL_ACCESS}\n```\n\n"
    assert not_asked in printed(report) and not_asked not in printed(report + said)


@pytest.mark.parametrize(
    "said",
    [
        "I have not tried CUDA_LAUNCH_BLOCKING=1 yet.",
        "Should I run it with CUDA_LAUNCH_BLOCKING=1?",
        "For debugging consider passing CUDA_LAUNCH_BLOCKING=1",
        "This is without CUDA_LAUNCH_BLOCKING=1.",
        "ann commented 2 days ago\nI ran it with CUDA_LAUNCH_BLOCKING=1.",
    ],
)
def test_what_was_only_spoken_of_is_still_asked_for(said):
    assert "with `CUDA_LAUNCH_BLOCKING=1`" in printed(f"{VLLM}```\n{ILLEGAL_ACCESS}\n```\n\n{said}")


def test_a_feature_that_was_turned_off_in_vain_is_no_suspect():
    report = f"Garbage output\n\n{SGLANG} --speculative-algorithm EAGLE --kv-cache-dtype fp8_e4m3\n\n"
    features = [one["feature"] for one in triage(f"{report}The same happens without EAGLE.")["clues"]["suspects"]]
    assert "speculative decoding" in str(triage(report)["clues"]["suspects"])
    assert "speculative decoding" not in features and "the quantized KV cache" in features


def test_a_time_limit_that_the_launch_sets_higher_is_not_advised():
    def found(title, flags):
        return finding(f"{title}\n\n{SGLANG} {flags}\n{NCCL_TIMEOUT}", "engine-hang-watchdog")

    assert "--dist-timeout 2400" in str(found("It hangs", "")["advice"])
    ignored = found("It hangs", "--dist-timeout 1800")
    assert (
        "--dist-timeout" not in str(ignored["advice"]) and "the limit that ran out was 600 s" in ignored["details"][0]
    )
    assert "--dist-timeout" not in str(found("[Bug] --dist-timeout is ignored", "")["advice"])


@pytest.mark.parametrize(
    ("text", "advice", "kept"),
    [
        (f"NCCL_NVLS_ENABLE=0 {SGLANG}", "Set `NCCL_NVLS_ENABLE=0`.", False),
        ("vllm serve org/m --max-num-seqs 1", "Lower `--max-num-seqs`.", False),
        ("vllm serve org/m --max-num-seqs 64", "Lower `--max-num-seqs`.", True),
        (f"NCCL_NVLS_ENABLE=1 {SGLANG}", "Set `NCCL_NVLS_ENABLE=0`.", True),
        (f"{SGLANG}\n\nSetting NCCL_NVLS_ENABLE=0 did not help.", "Set `NCCL_NVLS_ENABLE=0`.", False),
        (f"{SGLANG}\n\nSetting NCCL_NVLS_ENABLE=0 helps.", "Set `NCCL_NVLS_ENABLE=0`.", True),
        (SGLANG, "Set `VLLM_USE_FLASHINFER_SAMPLER=0`.", False),
        (SGLANG, "Pass `--enforce-eager`.", False),
        (SGLANG, "Start the container with `--ipc=host`.", True),
        ("vllm serve m --enforce-eager", "Pass `--enforce-eager`.", False),
        ("vllm serve m --enforce-eager", "Drop `--enforce-eager`.", True),
        ("vllm serve m --max-num-seqs 64", "Pass `--max-num-seqs 212` or less.", False),
        (
            "vllm serve m -cc.pass_config.fuse_allreduce_rms=false",
            """Use `--compilation-config '{"pass_config":{"fuse_allreduce_rms":false}}'`.""",
            False,
        ),
    ],
)
def test_each_sentence_is_held_against_the_report(text, advice, kept):
    report = diagtools.diagnose(
        text.replace("=0 sglang: 0.5.9\n\n", "=0 ").replace("=1 sglang: 0.5.9\n\n", "=1 ")
    ).report
    assert fitted_to_the_report([advice, "Or wait."], report) == ((advice, "Or wait.") if kept else ("Wait.",))


def test_a_fault_in_the_autotuner_is_answered_with_its_flag():
    frames = 'Traceback (most recent call last):\n  File "/v/site-packages/flashinfer/autotuner.py", line 9, in choose_one\n    run()\n'
    assert (
        "--no-enable-flashinfer-autotune"
        in finding(VLLM + frames + ILLEGAL_ACCESS, "illegal-memory-access")["advice"][0]
    )
    assert "autotune" not in str(finding(VLLM + ILLEGAL_ACCESS, "illegal-memory-access")["advice"])


def test_a_wrong_kernel_wheel_of_sglang_is_named():
    error = "ImportError: /v/site-packages/sgl_kernel/common_ops.abi3.so: undefined symbol: _ZN3c104cuda9SetDeviceEab"
    advice = finding(f"sglang: 0.5.2\ntorch: 2.8.0\n\n{error}", "torch-abi-undefined-symbol")["advice"]
    assert advice[0].startswith("Reinstall `sgl-kernel`") and "Install SGLang" not in str(advice)


@pytest.mark.parametrize(
    "failure",
    ["cubin-folder-read-only", "cudart-stub-shadowing", "fd-exchange-array-annotation", "fp4-moe-weights-dtype"],
)
def test_an_upgrade_of_flashinfer_says_where_its_companions_are(failure):
    assert "Uninstall `flashinfer-cubin`" in finding(example(failure), failure)["advice"][0]


@pytest.mark.parametrize(("release", "advised"), [("0.5.17", False), ("0.5.18", True)])
def test_a_backend_that_the_release_refuses_is_not_advised(release, advised):
    text = example("nvfp4-per-token-nan")
    found = diagtools.diagnose(text, given={}).report.system.package("sglang").value
    advice = finding(text.replace(found, release), "nvfp4-per-token-nan")["advice"]
    assert ("flashinfer_cutedsl" in str(advice)) == advised
