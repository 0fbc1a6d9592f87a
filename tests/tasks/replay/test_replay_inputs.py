"""From a report to what the child is given: the launch, the machine, the releases and the model's files."""

import json

import pytest
from support import dump

import diagtools
from diagtools.engines.registry import SERVERS
from diagtools.tasks.replay import release_choice
from diagtools.tasks.replay.model.model_copy import copy_model
from diagtools.tasks.replay.replayed_launch import launch_of
from diagtools.tasks.replay.simulated_gpus import rank_count, simulated_machine
from diagtools.upstream.hub_model import header_only
from diagtools.util.errors import InputError

HEADER = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()


def report(text, **given):
    return diagtools.diagnose(text, given=given, redact=False).report


def test_only_an_engines_switches_and_names_are_set_in_the_child():
    safe = "VLLM_ATTENTION_BACKEND=FLASHINFER VLLM_USE_DEEP_GEMM=0"
    unsafe = "PYTHONPATH=/x LD_PRELOAD=a.so VLLM_PLUGINS=1 VLLM_CACHE_ROOT=1 VLLM_ALLOW_INSECURE_SERIALIZATION=1"
    launch = launch_of(report(f"{safe} {unsafe} VLLM_MOE_BACKEND=a.b vllm serve org/m -tp 2"))
    assert launch.variables == {"VLLM_ATTENTION_BACKEND": "FLASHINFER", "VLLM_USE_DEEP_GEMM": "0"}
    assert set(launch.ignored) == {pair.partition("=")[0] for pair in unsafe.split()} | {"VLLM_MOE_BACKEND"}
    assert (launch.model, launch.options, launch.offline) == ("org/m", {"tensor_parallel_size": "2"}, False)


def test_the_rest_of_a_dumps_environment_is_not_listed_as_ignored():
    launch = launch_of(report(dump(variables="NCCL_DEBUG=INFO\nVLLM_CACHE_ROOT=/x") + "vllm serve org/m"))
    assert launch.ignored == ("VLLM_CACHE_ROOT",)


def test_a_python_call_is_replayed_as_one_and_its_unknown_values_are_named():
    launch = launch_of(report('from vllm import LLM\nllm = LLM("org/m", enforce_eager=True, tensor_parallel_size=n)'))
    assert (launch.model, launch.offline, launch.unknown) == ("org/m", True, ("tensor_parallel_size",))
    assert launch.options == {"enforce_eager": "true"}


@pytest.mark.parametrize(
    ("gpu", "link", "expected"),
    [
        ("NVIDIA B200", "NV18", ((10, 0), 178.4, True, True)),
        ("NVIDIA H100 PCIe", "SYS", ((9, 0), 79.2, False, False)),
        ("NVIDIA A100-SXM4-40GB", "NV12", ((8, 0), 39.5, True, False)),
        ("NVIDIA H200 NVL", "NV6", ((9, 0), 139.8, True, False)),
        ("NVIDIA L20Y", "NV8", ((9, 0), 79.2, True, True)),
    ],
)
def test_the_machine_is_the_reporters(gpu, link, expected):
    machine, assumed = simulated_machine(report(dump(gpu=gpu, link=link, count=4)), 2)
    assert (machine.capability, machine.memory_gib, machine.nvlink, machine.multicast) == expected
    assert (machine.gpu, machine.count, assumed) == (gpu, 4, [])


def test_an_assumed_card_is_said_to_be_one_and_proves_nothing_of_memory():
    machine, assumed = simulated_machine(report("vllm serve org/m -tp 4"), 4)
    assert (machine.count, machine.gpu_known) == (4, False) and assumed[0].startswith("No GPU is named")
    assert not machine.is_too_small_for([500.0])


def test_data_parallel_attention_takes_no_more_gpus():
    sizes = {"tensor_parallel_size": "8", "data_parallel_size": "2"}
    assert (rank_count(sizes), rank_count({**sizes, "enable_dp_attention": "true"})) == (16, 8)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"vllm": "0.26.0+cu130"}, ["0.26.0"]),
        ({"vllm": "0.11.1rc3.dev47+g074475541"}, ["0.11.0", "0.11.1"]),
        ({"sglang": "0.0.0.dev1+g1", "flashinfer": "0.6.4"}, ["0.5.9", "0.5.10"]),
        ({"sglang": "0.0.0.dev1+g1"}, "does not say which release"),
        ({"sglang": "0.0.0.dev1+g1", "flashinfer": "0.1.6"}, "does not say which release"),
        ({"vllm": "0.9.2"}, "replayed from 0.10"),
    ],
)
def test_the_releases(monkeypatch, given, expected):
    monkeypatch.setattr(release_choice, "list_releases", lambda name: (release_choice.checked_releases(name), None))
    arguments = SERVERS[next(iter(given))], report("a report", **given).system, []
    if isinstance(expected, list):
        assert release_choice.releases_for(*arguments) == expected
    else:
        with pytest.raises(release_choice.NotReplayableError, match=expected):
            release_choice.releases_for(*arguments)


def test_a_models_copy_has_no_code_no_path_and_no_weight(tmp_path):
    kept = {"architectures": ["A"], "rope_scaling": {"rope_type": "yarn"}}
    named = {"auto_map": {"AutoConfig": "a.B"}, "vocab_file": "v", "tower": "/etc/x", "act_fn": "os.system"}
    (tmp_path / "config.json").write_text(json.dumps({**kept, **named, "text_config": named}), encoding="utf-8-sig")
    (tmp_path / "model.safetensors").write_bytes(header_only(HEADER) + b"data")
    for name in ("modeling.py", "pytorch_model.bin"):
        (tmp_path / name).write_text("x")
    copy = copy_model(tmp_path, tmp_path / "models", "/data/../org/m", sandboxed=False)
    folder = tmp_path / "models" / "org" / "m"
    assert (copy.name, copy.has_checkpoint, copy.has_own_code) == ("org/m", True, True)
    made_up = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"}
    assert {file.name for file in folder.iterdir()} - made_up == {"config.json", "model.safetensors"}
    assert json.loads((folder / "config.json").read_bytes()) == {**kept, "text_config": {}}
    assert (folder / "model.safetensors").read_bytes() == header_only(HEADER)


@pytest.mark.parametrize(("launched", "name"), [("../..", "_./_."), ("--x", "_-x"), ("a.Class", "local/a.Class")])
def test_a_models_name_is_no_path_flag_or_class(tmp_path, launched, name):
    assert copy_model(tmp_path, tmp_path / "models", launched, sandboxed=False).name == name


def test_a_part_of_a_checkpoint_is_not_loaded_and_a_pointer_is_named(tmp_path):
    (tmp_path / "model-00001-of-00002.safetensors").write_bytes(header_only(HEADER))
    assert not copy_model(tmp_path, tmp_path / "models", "m", sandboxed=False).has_checkpoint
    (tmp_path / "model-00002-of-00002.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="Git LFS pointer"):
        copy_model(tmp_path, tmp_path / "models", "m", sandboxed=False)


@pytest.mark.parametrize("release", ["numpy==2.0", "vllm", "vllm==0.9.0", "sglang==0.5.9", "vllm==0.26.0 evil"])
def test_only_a_release_of_the_launchs_engine_is_installed(offline, release):
    with pytest.raises(InputError):
        diagtools.replay_launch("vllm serve org/m", release=release)
    assert not list(offline.rglob("*"))


def test_offline_it_says_what_it_lacks(offline):
    (run,) = diagtools.replay_launch("vllm serve /models/m", release="vllm==0.26.0").runs
    assert run.outcome == "not-run" and run.why.startswith("vllm 0.26.0 is not in the cache, and ")


@pytest.mark.parametrize(("tag", "more"), [("v0.5.6.post1-cu129", ["0.5.6.post1"]), ("v0.5.7", []), ("latest", [])])
def test_an_image_of_another_release_than_the_environments_is_run_too(tag, more):
    command = f"docker run lmsysorg/sglang:{tag} python3 -m sglang.launch_server --model-path org/m"
    notes = []
    assert release_choice.release_of_the_image(SERVERS["sglang"], report(command), ["0.5.7"], notes) == more
    assert len(notes) == len(more)
