"""Requests to the released servers. Their templates, parsers and grammars are real, and the model says what it is told."""

import json
import os
import signal
import subprocess
import sys
import urllib.request

import pytest
from support import NEWEST, SHARED, example, needs_shared, only_in_ci

import diagtools

pytestmark = only_in_ci

CHAT = "/v1/chat/completions"
HELLO = {"model": "theirs", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 200}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
LAUNCHES = {
    "vllm": "vllm serve --enable-auto-tool-choice --tool-call-parser hermes",
    "sglang": "sglang serve --tool-call-parser qwen",
}
NULL_STOP = example("null-stop-token")


@pytest.mark.parametrize(
    "release",
    [
        "vllm==0.26.0",
        "sglang==0.5.10",
        "vllm==0.11.1",
        *(pytest.param(f"{name}=={NEWEST[name]}", marks=pytest.mark.newest_release) for name in LAUNCHES),
    ],
)
def test_the_parser_the_logprobs_and_the_grammar_agree_with_what_is_said(release):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    requests = [
        {**HELLO, "logprobs": True, "top_logprobs": 2, "temperature": 0.25},
        {**HELLO, "tools": tools, "stream": True},
        {**HELLO, "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": CITY}}},
        {**HELLO, "max_tokens": -1},
    ]
    (run,) = diagtools.replay_launch(
        LAUNCHES[release.partition("=")[0]], release=release, request=requests, say=CALL
    ).runs
    plain, streamed, structured, refused = run.requests
    assert (run.outcome, refused.status) == ("started", 400)
    assert "Hello" in plain.prompt and plain.sampling["temperature"] == 0.25
    choice = json.loads(plain.body)["choices"][0]
    tokens = choice["logprobs"]["content"]
    assert choice["message"]["content"] == CALL and "".join(one["token"] for one in tokens).startswith(CALL)
    assert all(one["top_logprobs"][0]["token"] == one["token"] for one in tokens)
    arguments = json.loads(streamed.answer["choices[0].delta.tool_calls[0].function.arguments"])
    assert json.loads(arguments) == {"city": "Oslo"}
    assert set(json.loads(json.loads(structured.answer["choices[0].message.content"]))) == {"city"}
    assert any("grammar forbids" in line for line in run.stand_ins)


def test_a_large_request_passes_through_a_pipeline():
    request = {"input_ids": list(range(300, 9000)), "sampling_params": {"max_new_tokens": 2}}
    (run,) = diagtools.replay_launch("sglang serve --pp-size 2", release="sglang==0.5.1", request=request).runs
    assert (run.outcome, run.requests[0].status) == ("started", 200)


def test_a_reports_client_reaches_the_simulated_server_whatever_host_it_names():
    client = (
        "from openai import OpenAI\n"
        "client = OpenAI(base_url='http://their-server.invalid:81/v1', api_key='x')\n"
        "answer = client.completions.create(model='theirs', prompt='Hi', max_tokens=20)\n"
        "assert answer.choices[0].text == 'Yes.', answer\n"
    )
    replay = diagtools.replay_launch(f"sglang: 0.5.10\nsglang serve\n```python\n{client}```\n", client=1, say="Yes.")
    (run,) = replay.runs
    assert (run.outcome, run.script.status, replay.blocks[0].has_run) == ("started", 0, True)
    assert [(one.path, one.origin, one.status) for one in run.requests] == [("/v1/completions", "client", 200)]


def test_an_offline_call_is_made_with_its_sampling_parameters():
    code = "from vllm import LLM, SamplingParams\nllm = LLM()\nllm.generate('Hi', SamplingParams(stop=['c'], top_k=3))"
    (run,) = diagtools.replay_launch(f"```python\n{code}\n```", release="vllm==0.26.0", say="abcd").runs
    (call,) = run.requests
    assert (run.outcome, call.name, call.sampling["top_k"]) == ("started", "LLM.generate", 3)
    assert '"ab"' in call.answer.values()


def test_a_server_is_left_up_until_ctrl_c_and_then_shows_its_requests():
    flags = ["--release", "sglang==0.5.10", "--serve", "0", "--say", "Yes.", "--time-limit", "120", "--json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "diagtools", "replay", "-", *flags]
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            with process.stdin:
                process.stdin.write("sglang serve")
            address = next(line.split()[-1] for line in process.stderr if "is up at" in line)
            request = urllib.request.Request(address + CHAT, json.dumps(HELLO).encode())
            request.add_header("Content-Type", "application/json")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
                assert json.load(answer)["choices"][0]["message"]["content"] == "Yes."
            process.send_signal(signal.SIGINT)
            (run,) = diagtools.load(json.load(process.stdout)).runs
            assert (process.wait(20), run.outcome, [one.path for one in run.requests]) == (0, "started", [CHAT]), (
                run.why
            )
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def test_a_reports_request_becomes_a_failure_with_no_scenario_code(cli, tmp_path, monkeypatch):
    (tmp_path / "report.txt").write_text(NULL_STOP.replace(" --model-path Qwen/Qwen3-8B", ""))
    assert cli("failures", "ours", "--new", tmp_path / "team", "--from", tmp_path / "report.txt")[0] == 0
    kept = json.loads((tmp_path / "team/ours/request.json").read_text())
    assert kept["body"]["sampling_params"]["stop_token_ids"] == [None]
    monkeypatch.setenv("DIAGTOOLS_FAILURES", str(tmp_path / "team"))
    result = json.loads(cli("reproduce", "ours", "--json")[1])
    assert result["verdict"] == "reproduced-and-fixed"
    assert [run["packages"]["sglang"] for run in result["runs"]] == ["0.5.10.post1", "0.5.11"]


@needs_shared
def test_a_reports_script_fails_on_its_release_and_passes_on_the_next():
    text = (SHARED / "replays/glm-indent.txt").read_text()
    replay = diagtools.replay_launch(text, script=1, on=["0.5.10.post1", "0.5.11"])
    assert [run.outcome for run in replay.runs] == ["same-error", "started"]
