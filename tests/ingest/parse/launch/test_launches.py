import pytest
from support import dump, triage

import diagtools


def settings(text):
    return triage(text)["settings"]


@pytest.mark.parametrize(
    "command",
    [
        "vllm serve org/m -tp 4",
        "$ vllm serve org/m --tensor-parallel-size=4 > log.txt 2>&1 &",
        "(env) ann@box:~/work$ nohup vllm serve org/m --tensor_parallel_size 4 | tee -a log",
        "vllm serve org/m \\\n  --port 80 \\\n  -tp 4",
        "vllm serve org/m\n--port 80\n-tp 4",
        "vllm serve org/m \\\n  # -tp 8 \\\n  -tp 4",
        "/opt/venv/bin/vllm serve --model org/m --tensor-parallel 4",
        "python3 -m vllm.entrypoints.openai.api_server --model org/m -tp 4",
        "docker run --gpus all -p 80:80 \\\n vllm/vllm-openai:v0.26.0 \\\n org/m -tp 4",
        "docker run --rm my/image bash -c 'vllm serve org/m -tp 4'",
        "TP=4\nMODEL=org/m\nvllm serve $MODEL -tp ${TP}",
        "TP=4; vllm serve org/m -tp $TP",
        'ARGS="-tp 4"\nvllm serve org/m $ARGS',
        'TP=1\nBIG=1\nif [ "$BIG" = 1 ]; then\n  TP=4\nelse\n  TP=2\nfi\nvllm serve org/m -tp $TP',
        "TP=4\nBIG=0\nif (( BIG == 1 )); then TP=8; fi\nvllm serve org/m -tp $TP",
        "When I run `vllm serve org/m -tp 4` it dies.",
        "Command: vllm serve org/m -tp 4",
        'llm = LLM("org/m", tensor_parallel_size=4)',
        'name = "org/m"\ntry:\n    llm = LLM(\n        model=name,  # big (really)\n        tensor_parallel_size=4,\n    )',
        'engine = AsyncLLM.from_engine_args(AsyncEngineArgs(model="org/m", tensor_parallel_size=4))',
        "INFO 02-27 20:31:36 [utils.py:223] non-default args: {'model': 'org/m', 'x': <Mode.A: 1>, 'tensor_parallel_size': 4}",
        "It works with `vllm serve org/m -tp 1`.\n\nThis fails:\n```\nvllm serve org/m -tp 4\n```",
        "vllm serve org/m -tp 4\nvllm bench serve --model other -tp 1",
    ],
)
def test_model_and_tp_are_read(command):
    found = settings(command)
    assert (found["model"], found["tensor_parallel_size"]) == ("org/m", "4")


@pytest.mark.parametrize(
    "command",
    [
        "vllm serve m -tp $TP",
        "vllm serve m -tp ${TP:-8}",
        "TP=$(nvidia-smi -L | wc -l)\nvllm serve m -tp $TP",
        'TP=1\nif [ -n "$BIG" ]; then\nTP=8\nfi\nvllm serve m -tp $TP',
        "TP=1\nfor TP in 2 4; do\nvllm serve m -tp $TP\ndone",
        'LLM("m", tensor_parallel_size=num_gpus)',
        'LLM("m", tensor_parallel_size=torch.cuda.device_count())',
        'n = 1\nif big:\n    n = 8\nLLM("m", tensor_parallel_size=n)',
    ],
)
def test_a_value_that_the_report_does_not_show_is_unknown(command):
    assert settings(command)["tensor_parallel_size"] is None


@pytest.mark.parametrize(
    "script",
    [
        "export VLLM_X=new\nvllm serve m",
        "VLLM_X=new vllm serve m",
        "VLLM_X=new \\\n  vllm serve m",
        "env VLLM_X=new vllm serve m",
        'vars=(\n"VLLM_X=new"\n)\nvllm serve m',
        "docker run -e VLLM_X=new vllm/vllm-openai:latest --model m",
        'os.environ["VLLM_X"] = "new"\nLLM("m")',
    ],
)
def test_the_script_beats_the_dump(script):
    assert settings(dump(variables="VLLM_X=old") + script)["VLLM_X"] == "new"


def test_the_log_beats_the_command():
    log = "INFO 02-27 20:31:51 [core.py:97] Initializing a V1 LLM engine (v0.16.0) with config: model='m', tensor_parallel_size=2"
    assert settings(f"vllm serve m -tp 8\n{log}")["tensor_parallel_size"] == "2"


@pytest.mark.parametrize(
    "talk",
    [
        "Could you try setting:\n\nVLLM_X=0",
        "Workaround for this error:\n```\nexport VLLM_X=0\nvllm serve m\n```",
        "I wonder about VLLM_X=0 here.",
        "Before submitting a new issue...\n\n[helper]\n\nVLLM_X=0 vllm serve m",
        "helper commented on Jan 3\nexport VLLM_X=0",
    ],
)
def test_a_suggested_variable_is_only_mentioned(talk):
    result = triage(f"{dump()}vllm serve m\nValueError: x\n\n{talk}")
    assert "VLLM_X" not in result["settings"]
    assert result["facts"]["mentioned"]["VLLM_X"]["value"] == "0"


@pytest.mark.parametrize(
    "command",
    [
        """vllm serve m --compilation-config '{"pass_config": {"fuse_allreduce_rms": false}}'""",
        """vllm serve m -cc '{\n  "pass_config": {"fuse_allreduce_rms": false}\n}'""",
        "vllm serve m -cc.pass_config.fuse_allreduce_rms=false",
        'LLM("m", compilation_config=CompilationConfig(pass_config={"fuse_allreduce_rms": False}))',
    ],
)
def test_nested_options_get_one_name(command):
    assert settings(command)["compilation_config.pass_config.fuse_allreduce_rms"] == "false"


def test_nothing_in_a_report_is_run(tmp_path):
    mark = tmp_path / "ran"
    diagtools.diagnose(f'LLM(model=open("{mark}", "w"))\nX=$(touch {mark})\nvllm serve `touch {mark}` -tp $X')
    assert not mark.exists()


def test_a_variable_before_a_long_command_is_cited_at_its_own_line():
    facts = triage("export NCCL_DEBUG=INFO; vllm serve m \\\n  -tp 2 \\\n  --port 1\n")["facts"]
    assert facts["launches"][0]["settings"]["NCCL_DEBUG"]["place"]["line"] == 1
