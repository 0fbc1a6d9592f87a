"""A regression's two versions, and what differs between them."""

import pytest
from support import dump

import diagtools
from diagtools.engines.release_tables import built_for


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        ("[Bug] Slow after upgrading from vLLM v0.10.2 to v0.11.0\n\nSee below.", ("0.10.2", "0.11.0")),
        ("0.10.1 works, 0.10.2 is OK, and 0.11.0 and 0.11.1 crash.", ("0.10.2", "0.11.0")),
        ("Rolling back to 0.10.2 fixes the issue.", ("0.10.2", "0.12.0")),
        ("I was using `0.10.2`, and it ran successfully.", ("0.10.2", "0.12.0")),
        ("It fails on 0.11.0 (0.10.2 is fine).", ("0.10.2", "0.11.0")),
        ("Downgrading to 0.10.2 does not help.", None),
        ("It does not work on 0.10.2 either.", None),
        ("It works on 0.13.0.", None),
        ("Would 0.10.2 work?", None),
        ("It works with triton 0.10.2.", None),
        ("It works on 0.12.0 with one GPU, and fails on 0.12.0 with two.", None),
    ],
)
def test_the_good_and_the_bad_version(text, versions):
    found = diagtools.diagnose(f"{text}\n\n{dump('0.12.0')}").to_dict()["regression"]
    assert found == (versions and {"package": "vllm", "good": versions[0], "bad": versions[1]})


def test_the_changed_pins_and_defaults_are_named_but_not_what_the_launch_sets():
    def printed(flags):
        text = f"It works on vLLM 0.11.1, but hangs on vLLM 0.26.0.\n\nvllm serve org/m {flags}\n"
        return " ".join(str(diagtools.load(diagtools.diagnose(text).to_dict())).split())

    assert f"torch {built_for('vllm', '0.11.1', 'torch')} to {built_for('vllm', '0.26.0', 'torch')}" in printed("")
    assert "gpu_memory_utilization 0.9 to 0.92" in printed("")
    assert "ROCM" not in printed("") and "0.9 to 0.92" not in printed("--gpu-memory-utilization 0.8")


def test_a_verdict_may_be_a_bare_label_like_a_line_of_a_dump():
    text = "It is slower\n\nGood: v0.5.8\nBad: v0.5.9\npython -m sglang.launch_server --model-path org/m"
    assert diagtools.diagnose(text).to_dict()["regression"] == {"package": "sglang", "good": "0.5.8", "bad": "0.5.9"}
