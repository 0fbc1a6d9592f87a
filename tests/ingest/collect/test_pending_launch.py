"""Commands, containers and manifests, as `check` reads them."""

import shlex

import pytest
import yaml

from diagtools import InputError
from diagtools.ingest.collect.pending_launch import read_launch

IMAGE = "vllm/vllm-openai:v0.26.0"
SERVER = {"name": "server", "image": IMAGE, "args": ["--model", "m", "-tp", 2]}


def settings(pending):
    return {name: fact.value for name, fact in pending.launch.settings.items() if name != "image"}


def deployment(*containers, kind="Deployment", name="chat"):
    return {"kind": kind, "metadata": {"name": name}, "spec": {"template": {"spec": {"containers": list(containers)}}}}


@pytest.fixture
def manifest(tmp_path):
    def write(*documents):
        path = tmp_path / "serve.yaml"
        path.write_text(yaml.safe_dump_all(documents))
        return str(path)

    return write


@pytest.mark.parametrize(
    ("command", "engine"),
    [
        ("vllm serve m -tp 2", "vllm"),
        ("http_proxy=p nohup /opt/bin/vllm serve m \\\n -tp 2 > log 2>&1 &", "vllm"),
        ("TP=2; cd /srv && exec vllm serve m -tp $TP # -tp 4", "vllm"),
        ("bash -lc 'A=\"m -tp 2\"; vllm serve $A | tee log'", "vllm"),
        ("sglang serve --model-path m --tp-size 2", "sglang"),
        ("uv run python3 -m sglang.launch_server --model-path m --tp 2", "sglang"),
        (f"sudo docker run -itd --rm -p 80:80 --name x -v a:/b {IMAGE} --model m -tp 2", "vllm"),
        (f"podman container run --device nvidia.com/gpu=all -dp 80:80 {IMAGE} m -tp 2", "vllm"),
        ("docker run --entrypoint vllm mine:1 serve m -tp 2", "vllm"),
        ("docker run --entrypoint=/bin/bash mine:1 -c 'pip install vllm && vllm serve m -tp 2'", "vllm"),
        ("docker run --name vllm --init lmsysorg/sglang:v0.5.9 sglang serve m --tp 2", "sglang"),
        ("docker run mine:1 sh -c 'python -m sglang.launch_server --model-path m --tp 2'", "sglang"),
    ],
)
def test_each_way_to_start_an_engine(command, engine):
    # As one line, and as the words that a shell makes of it.
    forms = [command, shlex.split(command)] if "docker" in command or "bash" in command else [command]
    for form in forms:
        pending = read_launch(form, {})
        assert (pending.engine, settings(pending)) == (engine, {"model": "m", "tensor_parallel_size": "2"})
        assert pending.launch.whole


def test_several_numbers_are_a_list():
    pending = read_launch("sglang serve m --cuda-graph-bs 1 2 4 --port 80 --lora-paths a b", {})
    assert settings(pending) == {"model": "m", "cuda_graph_bs": "[1, 2, 4]", "port": "80", "lora_paths": '["a", "b"]'}


@pytest.mark.parametrize(
    ("image", "release"),
    [
        ("vllm/vllm-openai:v0.26.0", "0.26.0"),
        ("mirror.example:5000/vllm/vllm-openai:v0.10.1.1-x86_64@sha256:ab12", "0.10.1.1"),
        ("team/vllm-patched:0.11.0", "0.11.0"),
        ("team/vllm-patched:1.2.3", None),
        ("team/server:0.11.0", None),
        ("vllm/vllm-openai:nightly", None),
        ("mirror.example:5000/vllm/vllm-openai", None),
    ],
)
def test_the_tag_gives_the_release(image, release):
    assert read_launch(f"docker run --entrypoint vllm {image} serve m", {}).container.release("vllm").value == release


@pytest.mark.parametrize(
    ("options", "count", "indices"),
    [
        ("--gpus all", None, None),
        ("--gpus=4", 4, None),
        ("--gpus count=2,capabilities=compute", 2, None),
        ("--gpus '\"device=2,3\"'", 2, (2, 3)),
        ("--gpus device=GPU-3a23c669", 1, None),
        ("--device nvidia.com/gpu=0 --device nvidia.com/gpu=5", 2, (0, 5)),
        ("--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=1,2,3", 3, (1, 2, 3)),
    ],
)
def test_the_gpus_of_docker_run(options, count, indices):
    container = read_launch(f"docker run {options} {IMAGE} m", {}).container
    assert (container.gpu_count, container.gpu_indices) == (count, indices)


def test_the_variables_of_docker_run(tmp_path):
    (tmp_path / "env").write_text("# ours\nNCCL_DEBUG=WARN\nVLLM_A=file\n")
    options = f"-eVLLM_A=1 --env VLLM_B=x=y -e VLLM_C -e VLLM_D -e VLLM_API_KEY=word --env-file {tmp_path}/env"
    pending = read_launch(f"VLLM_E=1 docker run {options} {IMAGE}", {"VLLM_C": "shell", "VLLM_F": "shell"})
    assert settings(pending) == {
        "NCCL_DEBUG": "WARN",
        "VLLM_A": "1",
        "VLLM_API_KEY": "<hidden>",
        "VLLM_B": "x=y",
        "VLLM_C": "shell",
        "VLLM_D": None,
    }


def test_a_containers_path_is_read_only_through_a_mount(tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/config.json").write_text('{"architectures": ["LlamaForCausalLM"]}')
    (tmp_path / "serve.yaml").write_text("model: /models/m")
    mounted = read_launch(f"docker run -v {tmp_path}:/models:ro {IMAGE} --config /models/serve.yaml", {})
    assert (mounted.model_dir, settings(mounted)["architecture"]) == (f"{tmp_path}/m", "LlamaForCausalLM")
    apart = read_launch(f"docker run {IMAGE} {tmp_path}/m --config {tmp_path}/serve.yaml", {})
    assert (apart.model_dir, apart.launch.whole, "architecture" in settings(apart)) == (None, False, False)


@pytest.mark.parametrize(
    "document",
    [
        {"kind": "Pod", "spec": {"containers": [SERVER]}},
        *(deployment(SERVER, kind=kind) for kind in ("Deployment", "StatefulSet", "Job")),
        {"kind": "List", "items": [deployment(SERVER), deployment(SERVER, name="twin")]},
        deployment({"name": "proxy", "image": "nginx"}, SERVER),
        deployment({"image": "mine:1", "command": ["vllm", "serve"], "args": ["m", "-tp=2"]}),
        deployment(
            {"image": "mine:1", "command": ["sh", "-c"], "args": ["set -e\n# it's on\nvllm serve m \\\n -tp 2\n"]}
        ),
    ],
)
def test_each_kind_of_manifest(manifest, document):
    path = manifest({"kind": "Service"}, None, document)
    for command in (path, f"kubectl apply -n ours -f {path}", ["kubectl", "create", f"--filename={path}"]):
        assert settings(read_launch(command, {})) == {"model": "m", "tensor_parallel_size": "2"}


def test_a_manifests_variables_reach_its_command(manifest):
    container = {
        "image": IMAGE,
        "command": ["bash", "-c", "export NCCL_DEBUG=INFO; vllm serve $(MODEL) -tp ${TP} --host $(POD_IP)"],
        "envFrom": [{"configMapRef": {"name": "sizes"}}],
        "env": [{"name": "MODEL", "value": "m"}, {"name": "POD_IP", "valueFrom": {"fieldRef": {}}}],
        "resources": {"limits": {"nvidia.com/gpu": "4"}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "shm", "emptyDir": {"sizeLimit": "2Gi"}}]}
    sizes = {"kind": "ConfigMap", "metadata": {"name": "sizes"}, "data": {"TP": "4"}}
    pending = read_launch(manifest({"kind": "Pod", "spec": pod}, sizes), {"NCCL_P2P_DISABLE": "1"})
    assert settings(pending) == {"NCCL_DEBUG": "INFO", "model": "m", "tensor_parallel_size": "4", "host": None}
    assert (pending.launch.whole, pending.container.gpu_count, pending.container.shm_mib.value) == (True, 4, "2048")


@pytest.mark.parametrize(
    ("more", "told"),
    [({"args": ["m", "$(EXTRA)"]}, "`$(EXTRA)`"), ({"envFrom": [{"secretRef": {"name": "keys"}}]}, "`keys`")],
)
def test_what_the_cluster_fills_in_is_unknown(manifest, more, told):
    pending = read_launch(manifest(deployment({**SERVER, **more})), {})
    assert not pending.launch.whole and told in " ".join([*pending.warnings, *pending.launch.unread])


def test_the_leader_of_a_group_is_its_launch(manifest):
    def template(*more):
        words = ["sglang", "serve", "m", "--nnodes", "$(LWS_GROUP_SIZE)", "--node-rank", "$(LWS_WORKER_INDEX)", *more]
        return {"spec": {"containers": [{"image": "lmsysorg/sglang:v0.5.9", "command": words}]}}

    group = {"size": 2, "leaderTemplate": template("--port", "80"), "workerTemplate": template()}
    pending = read_launch(manifest({"kind": "LeaderWorkerSet", "spec": {"leaderWorkerTemplate": group}}), {})
    assert settings(pending) == {"model": "m", "nnodes": "2", "node_rank": "0", "port": "80"}


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        (
            [deployment(SERVER), deployment({**SERVER, "args": ["other"]}, name="embed")],
            "2 containers start an engine, in different ways: Deployment/chat/server and Deployment/embed/server",
        ),
        ([deployment({"name": "proxy", "image": "nginx"})], "no container starts vLLM or SGLang.*chat/proxy"),
        ([deployment({**SERVER, "args": "--model m"})], "`args` of Deployment/chat/server is not a list"),
        ([{"kind": "Deployment", "spec": {"template": 3}}, [1], "words"], "is not a manifest or a compose file"),
    ],
)
def test_a_manifest_without_just_one_launch_is_refused(manifest, documents, cause):
    with pytest.raises(InputError, match=cause):
        read_launch(manifest(*documents), {})


def test_a_template_is_not_a_manifest(tmp_path):
    (tmp_path / "chart.yaml").write_text("kind: Pod\n{{- if .Values.on }}\n")
    with pytest.raises(InputError, match=r"chart\.yaml is not valid YAML at line \d; render a Helm chart"):
        read_launch(str(tmp_path / "chart.yaml"), {})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("vllm bench serve --model m", "does not start vLLM or SGLang"),
        ("docker compose run vllm", "does not start vLLM or SGLang"),
        ("docker run --rm", "names no image"),
        ("docker run lmsysorg/sglang:v0.5.9 --tp 2", "what the image lmsysorg/sglang:v0.5.9 starts is unknown"),
        ("vllm serve a & vllm serve b", "starts an engine 2 times"),
        ("missing.yaml", "missing.yaml cannot be read"),
        ("kubectl apply -f -", "must be a file"),
    ],
)
def test_a_command_without_just_one_launch_is_refused(command, cause):
    with pytest.raises(InputError, match=cause):
        read_launch(command, {})


@pytest.mark.parametrize("text", ['{"architectures": ["LlamaForCausalLM"],}', "", "[]"])
def test_a_damaged_model_configuration_is_refused(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=r"config\.json is not"):
        read_launch("vllm serve Qwen/Qwen3-8B", {}, str(tmp_path))


def test_a_script_and_a_compose_file_are_read_from_their_paths(tmp_path):
    (tmp_path / "serve.sh").write_text("#!/bin/bash\nset -e\nTP=2\nexec vllm serve m \\\n  -tp $TP\n")
    (tmp_path / "compose.yaml").write_text(f"services:\n  a:\n    image: {IMAGE}\n    command: m -tp 2\n")
    for name in ("serve.sh", "compose.yaml"):
        assert settings(read_launch(str(tmp_path / name), {})) == {"model": "m", "tensor_parallel_size": "2"}
