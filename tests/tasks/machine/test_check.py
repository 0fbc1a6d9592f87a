import json

import pytest
from machines import bridged, environment, machine, no_driver, pcie, switched
from support import confidences

import diagtools

AFFECTED = {"vllm": "0.26.0", "flashinfer-python": "0.6.14"}


@pytest.fixture
def check(plug_in, tmp_path, monkeypatch):
    """Give a function that checks a command on a made-up machine, and returns the result as JSON data."""
    monkeypatch.setattr("diagtools.ingest.collect.link_matrix.rdma_nics", lambda root: {})

    def run(described, packages, command="", **options):
        plug_in(described)
        python = environment(tmp_path / f"env{len(list(tmp_path.iterdir()))}", packages, **options)
        return diagtools.check_launch(command, python=python).to_dict()

    return run


def ids(entries):
    """Return the id of each entry."""
    return [entry["id"] for entry in entries]


def test_bridged_gpus_are_warned_of_the_null_multicast_pointer(check):
    result = check(bridged(), AFFECTED, "vllm serve m -tp 2")
    assert (result["status"], ids(result["findings"])) == ("problem", ["mnnvl-null-multicast"])
    assert result["findings"][0]["conditions"][0]["origin"] == "measured"


@pytest.mark.parametrize(
    ("described", "packages", "command"),
    [
        (switched(free_mib=80000), AFFECTED, "vllm serve m -tp 8"),
        (bridged(), AFFECTED, "vllm serve m"),
        (bridged(), AFFECTED, "vllm serve m -tp 2 --enforce-eager"),
        (bridged(), AFFECTED, "env VLLM_FLASHINFER_ALLREDUCE_BACKEND=trtllm vllm serve m -tp 2 -O0"),
        (bridged(), {"vllm": "0.26.0"}, "vllm serve m -tp 2"),
        (bridged(), {"vllm": "0.35.0", "flashinfer-python": "0.7.6.post1"}, "vllm serve m"),
        (switched(), {"vllm": "0.11.0", "flashinfer-python": "0.5.1"}, "vllm serve m -tp 2"),
        (switched(), {**AFFECTED, "flashinfer-jit-cache": "0.6.14+cu130"}, ""),
        (no_driver(), {}, ""),
    ],
)
def test_a_healthy_launch_gets_no_alarm(check, described, packages, command):
    result = check(described, packages, command)
    assert (result["status"], result["findings"], result["problems"]) == ("no-problem-found", [], [])
    assert result["possible"] == []


def test_the_drivers_answer_beats_the_look_of_the_matrix(check):
    assert ids(check(switched(multicast=False, free_mib=80000), AFFECTED, "vllm serve m -tp 8")["findings"]) == [
        "mnnvl-null-multicast"
    ]


def test_without_a_command_an_open_condition_is_named_and_is_no_alarm(check):
    result = check(bridged(), AFFECTED)
    assert (result["status"], ids(result["possible"])) == ("no-problem-found", ["mnnvl-null-multicast"])


def test_the_commands_variables_and_files_count(check, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"architectures": ["Qwen3NextForCausalLM"]}')
    (tmp_path / "serve.yaml").write_text(f"model: {tmp_path}/model\ntensor-parallel-size: 2\napi-key: plain-word\n")
    blackwell = machine(4, lambda _: ["switch"] * 18, "NVIDIA B200", (10, 0))
    command = f"CUDA_VISIBLE_DEVICES=3 DB_URL=plain-url vllm serve --config {tmp_path}/serve.yaml"
    result = check(blackwell, {"vllm": "0.11.0", "flashinfer-python": "0.3.1"}, command)
    assert (ids(result["findings"]), ids(result["problems"])) == (["trtllm-page-size"], ["too-few-gpus"])
    assert result["visible_gpus"] == [3] and "plain-" not in json.dumps(result)


def test_settings_without_effect(check, monkeypatch):
    for name in ("VLLM_ATTENTION_BACKEND", "VLLM_USE_FLASHINFER_MOE_FP8", "VLLM_LOGING_LEVEL", "VLLM_LOGGING_LEVEL"):
        monkeypatch.setenv(name, "1")
    result = check(switched(), AFFECTED, files={"vllm/envs.py": '{"VLLM_LOGGING_LEVEL": None}'})
    first, second = (problem["text"] for problem in result["problems"])
    assert "--attention-backend" in first and "--moe-backend" in second
    assert [note["text"] for note in result["notes"]] == [
        "No Python file of this vLLM names `VLLM_LOGING_LEVEL`; a plug-in might."
    ]


@pytest.mark.parametrize(
    ("described", "packages", "problems"),
    [
        (switched(fabric_state=2, cuda_error=802), {}, ["cuda-status", "fabric-not-ready"]),
        (switched(nvml_error=18), {}, ["nvml-status"]),
        (switched(), {"flashinfer-python": "0.6.14", "flashinfer-cubin": "0.6.13"}, ["flashinfer-companion"]),
        (switched(), {"vllm": "0.35.0", "torch": "2.13.0"}, ["torch-pin"]),
    ],
)
def test_what_is_plainly_broken_is_a_problem(check, described, packages, problems):
    assert ids(check(described, packages, requires=["torch==2.14.0"])["problems"]) == problems


def test_a_sick_gpu_matters_only_if_it_is_visible(check):
    described = switched()
    described["gpus"][7]["links"] = [None] * 18
    assert ids(check(described, {})["problems"]) == ["gpu-off-fabric"]
    assert check(described, {}, "CUDA_VISIBLE_DEVICES=0,1 vllm serve m -tp 2")["problems"] == []


def test_the_command_is_never_run_and_sets_the_exit_status(cli, plug_in, tmp_path):
    plug_in(bridged())
    python = environment(tmp_path / "env", AFFECTED)
    vllm = tmp_path / "vllm"
    vllm.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    vllm.chmod(0o755)
    status, out, _ = cli("check", "--python", python, "--", vllm, "serve", f"$(touch {tmp_path}/ran)", "-tp", "2")
    assert status == 1 and "mnnvl-null-multicast" in out and not (tmp_path / "ran").exists()
    assert cli("check", "--python", python, "--", "vllm", "serve", "m")[0] == 0
    status, out, _ = cli("check", "--python", python, "--", "vllm", "serve", "m", "--json")  # after `--` it is not ours
    assert status == 3 and out.startswith("Only part of the command was checked.")


@pytest.mark.parametrize(
    ("command", "cause"), [("ls -l", "does not start vLLM"), ("docker run nginx", "starts is unknown")]
)
def test_a_command_that_cannot_be_judged_is_refused(command, cause):
    with pytest.raises(diagtools.InputError, match=cause):
        diagtools.check_launch(command)


def test_a_launch_that_vllm_would_refuse_is_a_problem(check):
    result = check(switched(), AFFECTED, "vllm serve m -dp 2 --all2all-backend mori")
    assert ids(result["problems"]) == ["all2all-error"] and "mori_low_latency" in result["problems"][0]["text"]


RECENT = {"vllm": "0.27.0"}
RACK = machine(4, lambda _: ["switch"] * 18, "NVIDIA GB200", (10, 0), multicast=True, fabric_state=3)


@pytest.mark.parametrize(
    ("described", "facts", "packages", "command", "predicted", "status"),
    [
        (switched(), {"shm": 200}, RECENT, "vllm serve m -tp 2", "nccl-shm-too-small", "problem"),
        (switched(), {"shm": 200}, {"vllm": "0.11.1"}, "vllm serve m -tp 2", None, "no-problem-found"),
        (switched(), {"shm": 64}, {"vllm": "0.11.1"}, "vllm serve m -pp 2", "nccl-shm-too-small", "problem"),
        (switched(), {"shm": 64}, RECENT, "vllm serve m", None, "no-problem-found"),
        (
            pcie(pcie_p2p=True),
            {"iommu": "translated"},
            RECENT,
            "vllm serve m -tp 2",
            "pcie-p2p-hang",
            "no-problem-found",
        ),
        (
            pcie(pcie_p2p=True),
            {"iommu": "translated"},
            RECENT,
            "NCCL_P2P_DISABLE=1 vllm serve m -tp 2",
            None,
            "no-problem-found",
        ),
        (pcie(pcie_p2p=True), {"iommu": "passthrough"}, RECENT, "vllm serve m -tp 2", None, "no-problem-found"),
        (pcie(), {"iommu": "translated"}, RECENT, "vllm serve m -tp 2", None, "no-problem-found"),
        (RACK, {}, RECENT, "vllm serve m -tp 8 --nnodes 2", "imex-channel-missing", "problem"),
        (RACK, {"imex": 1}, RECENT, "vllm serve m -tp 8 --nnodes 2", None, "no-problem-found"),
        (switched(), {}, RECENT, "vllm serve m -tp 16 --nnodes 2", None, "no-problem-found"),
        (switched(fabric_state=2), {}, RECENT, "vllm serve m -tp 4", "nvls-multicast-bind", "problem"),
        (
            switched(free_mib=80000),
            {},
            RECENT,
            "vllm serve m -dp 8 --all2all-backend deepep_low_latency",
            "deepep-nvshmem-init",
            "no-problem-found",
        ),
    ],
)
def test_predictions_from_the_host(check, set_host, described, facts, packages, command, predicted, status):
    set_host(**facts)
    result = check(described, packages, command)
    assert (ids(result["findings"]), result["status"]) == ([predicted] if predicted else [], status)


def with_a_lost_gpu():
    """Return a machine with NVSwitch whose GPU 3 is lost."""
    described = switched()
    described["gpus"][3]["lost"] = True
    return described


@pytest.mark.parametrize(
    ("described", "failure", "problems"),
    [
        (switched(fabric_state=2, cuda_error=802), "fabric-manager-802", ["cuda-status", "fabric-not-ready"]),
        (switched(nvml_error=18), "nvml-unusable", ["nvml-status"]),
        (with_a_lost_gpu(), "xid-hardware-fault", ["gpu-unusable"]),
    ],
)
def test_a_predicted_failure_is_shown_once_and_keeps_its_problem_in_the_json(
    plug_in, tmp_path, described, failure, problems
):
    plug_in(described)
    python = environment(tmp_path / "env", RECENT)
    result = diagtools.check_launch(python=python)
    assert (result.status, result.failure_ids) == ("problem", [failure])
    assert {remark["id"]: remark["covered_by"] for remark in result.to_dict()["problems"]} == dict.fromkeys(
        problems, failure
    )
    assert "1 problem found" in str(result) and "Problems" not in str(result)
    pasted = str(diagtools.take_snapshot(quick=True, python=python))
    assert confidences(pasted) == {failure: "at-risk"}


@pytest.mark.parametrize(
    ("flags", "problem", "told"),
    [
        ("-tp two", "bad-value", "`two`"),
        ("-tp 0", "bad-value", "from 1 up"),
        ("-tp", "bad-value", "nothing"),
        ("--gpu-memory-utilization high", "bad-value", "takes a number"),
        ("--max-num-seqs many", "bad-value", "takes a number"),  # some releases leave its default unset
        ("--tensor-paralel-size 2", "unknown-flag", "Did you mean `--tensor-parallel-size`?"),
    ],
)
def test_a_command_that_vllm_would_refuse_is_a_problem(check, flags, problem, told):
    result = check(switched(free_mib=80000), RECENT, f"vllm serve m {flags}")
    assert (result["status"], ids(result["problems"])) == ("problem", [problem])
    assert told in result["problems"][0]["text"]


@pytest.mark.parametrize(
    "flags",
    [
        "--max-model-len 32k",
        "--tensor-parallel 2",
        "--no-enable-prefix-caching",
        "--ours 1",
        # Their default is 127.0.0.1, which is no number.
        "--master-addr head-node",
        "--master-addr 10.1.2.3",
        "--kv-transfer-config.kv-ip prefill-0",
        "--ec-transfer-config.ec-ip encoder-0",
    ],
)
def test_what_vllm_or_a_plug_in_may_take_is_no_problem(check, flags):
    assert check(switched(free_mib=80000), RECENT, f"vllm serve m {flags}")["problems"] == []


def test_without_a_command_no_launch_is_called_sound(check):
    told = str(diagtools.load(check(switched(free_mib=80000), RECENT)))
    assert "No problem found." not in told and "no command" in told.lower()


@pytest.mark.parametrize(("flashinfer", "status"), [("0.7.1", "problem"), ("0.7.2", "no-problem-found")])
def test_kernels_of_another_version_stop_flashinfer_only_before_0_7_2(check, flashinfer, status):
    packages = {**RECENT, "flashinfer-python": flashinfer, "flashinfer-cubin": "0.6.13"}
    assert check(switched(free_mib=80000), packages, "vllm serve m")["status"] == status
