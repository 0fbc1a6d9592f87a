"""`check` for another release, another machine, or a container."""

import json

import pytest
from machines import bridged, environment, no_driver, switched

import diagtools

H100 = {"gpu": "8 x H100"}
IMAGE = "vllm/vllm-openai:v0.27.0"


def checked(command, **options):
    return diagtools.check_launch(command, **options).to_dict()


def ids(entries):
    return [entry["id"] for entry in entries]


def notes(result):
    return " ".join(note["text"] for note in result["notes"])


def test_a_described_machine_owes_nothing_to_this_one(plug_in, set_host, monkeypatch):
    plug_in(no_driver())
    set_host(shm=64)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    result = checked("NCCL_DEBUG=INFO vllm serve m -tp 8", release="vllm==0.27.0", given=H100)
    assert (result["status"], result["problems"], result["notes"]) == ("no-problem-found", [], [])
    assert result["system"]["packages"] == {"vllm": "0.27.0"}
    assert [gpu["name"] for gpu in result["system"]["gpus"]] == ["H100"] * 8
    assert result["settings"] == {"NCCL_DEBUG": "INFO", "model": "m", "tensor_parallel_size": "8"}
    assert "No machine was inspected" in " ".join(str(diagtools.load(result)).split())


def test_a_described_machine_can_be_too_small():
    result = checked("sglang serve m --tp 8 --pp-size 2", release="sglang==0.5.9", given=H100)
    assert (result["engine"], ids(result["problems"])) == ("sglang", ["too-few-gpus"])
    assert "needs 16 GPUs and the machine shows 8" in result["problems"][0]["text"]


def test_a_described_machine_takes_the_installed_release_and_says_so(tmp_path):
    python = environment(tmp_path / "env", {"vllm": "0.27.0", "flashinfer-python": "0.6.14"})
    result = checked("vllm serve m", given=H100, python=python)
    assert result["system"]["packages"] == {"vllm": "0.27.0"} and "installed here" in notes(result)
    result = checked("sglang serve m", given=H100, python=python)
    assert result["system"]["packages"] == {} and "--release sglang==VERSION" in notes(result)


def test_a_release_replaces_what_is_installed_and_keeps_the_machine(plug_in, tmp_path):
    plug_in(bridged())
    python = environment(tmp_path / "env", {"vllm": "0.35.0", "torch": "2.13.0"}, requires=["torch==2.14.0"])
    result = checked("vllm serve m -tp 2", release="vllm==0.26.0", python=python)
    assert (ids(result["findings"]), result["problems"]) == (["mnnvl-null-multicast"], [])
    assert result["system"]["packages"] == {"vllm": "0.26.0"}


def test_an_installed_sglang_is_judged_without_the_vllm_beside_it(plug_in, tmp_path):
    plug_in(switched(free_mib=80000))
    files = {"vllm/__init__.py": "raise ImportError('broken')"}
    python = environment(tmp_path / "env", {"vllm": "0.11.0", "sglang": "0.5.9"}, files=files)
    result = checked("python3 -m sglang.launch_server --model-path m --attention-backend fa3", python=python)
    assert (result["engine"], result["problems"], result["decisions"]) == ("sglang", [], [])
    assert str(diagtools.load(result)).startswith("No problem found.")


def test_the_model_folder_gives_the_architecture(cli, tmp_path):
    (tmp_path / "config.json").write_text('{"architectures": ["Qwen3NextForCausalLM"]}')
    flags = ["--release", "vllm==0.11.0", "--set", "gpu=4 x B200", "--model-dir", tmp_path, "--json"]
    status, out, _ = cli("check", *flags, "--", "VLLM_ATTENTION_BACKEND=FLASHINFER", "vllm", "serve", "m", "-tp", "2")
    assert (status, ids(json.loads(out)["findings"])) == (1, ["trtllm-page-size"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"release": "0.26.0"}, "named as vllm==VERSION"),
        ({"release": "torch==2.9.0"}, "named as vllm==VERSION"),
        ({"release": "vllm==latest"}, "named as vllm==VERSION"),
        ({"release": "sglang==0.5.9"}, "starts vLLM, but the release that was given is SGLang's"),
        ({"release": "vllm==0.26.0", "given": {"vllm": "0.27.0"}}, "different versions"),
        ({"given": {"colour": "red"}}, "no rule reads"),
        ({"model_dir": "no/such/folder"}, "does not exist"),
    ],
)
def test_a_bad_argument_is_named(options, cause):
    with pytest.raises(diagtools.InputError, match=cause):
        diagtools.check_launch("vllm serve m", **options)


def test_a_container_has_the_hosts_gpus_and_none_of_its_software(plug_in, set_host, monkeypatch, tmp_path):
    plug_in(bridged())
    set_host(shm=64)
    monkeypatch.setenv("VLLM_ATTENTION_BACKEND", "FLASHINFER")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    python = environment(tmp_path / "env", {"vllm": "0.35.0"})
    command = "docker run --gpus all --shm-size 8g -e HF_TOKEN=plain-word vllm/vllm-openai:v0.26.0 m -tp 2"
    result = checked(command, python=python, redact=False)
    assert (ids(result["findings"]), result["problems"]) == (["mnnvl-null-multicast"], [])
    assert (result["system"]["packages"], result["system"]["shm_size_mib"]) == ({"vllm": "0.26.0"}, 8192)
    assert "VLLM_ATTENTION_BACKEND" not in result["settings"] and "plain-word" not in json.dumps(result)


@pytest.mark.parametrize(
    ("options", "visible", "problems"),
    [
        ("--gpus 2", [0, 1], []),
        ("--gpus device=4,6", [4, 6], []),
        ("--gpus device=4,6 -e CUDA_VISIBLE_DEVICES=1", [6], ["too-few-gpus"]),
        ("--gpus 9", list(range(9)), ["too-few-gpus"]),
    ],
)
def test_a_container_sees_only_the_gpus_that_it_is_given(plug_in, options, visible, problems):
    plug_in(switched(free_mib=80000))
    result = checked(f"docker run --ipc=host {options} {IMAGE} m -tp 2")
    assert (result["visible_gpus"], ids(result["problems"])) == (visible, problems)


@pytest.mark.parametrize(
    ("options", "findings", "is_noted"),
    [("--shm-size 64m", ["nccl-shm-too-small"], False), ("--ipc host", [], False), ("", [], True)],
)
def test_shared_memory_is_the_containers(options, findings, is_noted):
    result = checked(f"docker run --gpus all {options} {IMAGE} m -tp 2", given=H100)
    assert (ids(result["findings"]), "/dev/shm" in notes(result)) == (findings, is_noted)


def test_a_host_with_no_gpu_is_not_the_containers_fault(plug_in):
    plug_in(no_driver())
    result = checked(f"docker run --gpus 2 --ipc=host {IMAGE} m -tp 2")
    assert (result["problems"], len(result["system"]["gpus"])) == ([], 2)
    assert ids(checked(f"docker run --gpus 2 --ipc=host {IMAGE} m -tp 4")["problems"]) == ["too-few-gpus"]


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("docker run --gpus 1 vllm/vllm-openai:latest m", "names no release"),
        (f"docker run {IMAGE} m", "asks for no GPU"),
        (f"docker run --gpus 1 {IMAGE} vllm serve m", "starts the server itself"),
    ],
)
def test_what_a_container_leaves_open_is_noted(command, told):
    assert told in notes(checked(command, given=H100))


def test_a_named_release_beats_the_tag():
    result = checked(f"docker run --gpus 2 {IMAGE} m", release="vllm==0.29.0", given={"gpu": "L20"})
    assert (result["system"]["packages"], len(result["system"]["gpus"])) == ({"vllm": "0.29.0"}, 2)


@pytest.mark.parametrize(
    ("pipeline", "problems"), [(2, []), (4, ["The command needs 32 GPUs and its 2 pods have 16."])]
)
def test_a_manifest_is_judged_with_all_its_pods_and_without_this_machine(plug_in, tmp_path, pipeline, problems):
    plug_in(switched(nvml_error=18))
    container = {
        "name": "server",
        "image": IMAGE,
        "args": ["m", "-tp", "8", "-pp", str(pipeline)],
        "resources": {"limits": {"nvidia.com/gpu": 8}},
    }
    pod = {"containers": [container], "nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}}
    group = {"size": 2, "workerTemplate": {"spec": pod}}
    (tmp_path / "set.yaml").write_text(json.dumps({"kind": "LeaderWorkerSet", "spec": {"leaderWorkerTemplate": group}}))
    result = checked([str(tmp_path / "set.yaml")])
    assert [problem["text"] for problem in result["problems"]] == problems
    assert [gpu["name"] for gpu in result["system"]["gpus"]] == ["NVIDIA H100 80GB HBM3"] * 8
    assert diagtools.load(result).to_dict() == result
