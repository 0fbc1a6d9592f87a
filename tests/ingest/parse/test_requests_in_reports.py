"""Requests, Python blocks and a model's output are read from a report as data."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtools.ingest.parse.requests.in_sources import asked_in
from diagtools.ingest.parse.requests.request_file import as_json, requests_of
from diagtools.ingest.read.source import Source
from diagtools.util.errors import InputError

CHAT = "/v1/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi there"}], "stream": True, "max_tokens": 7}
JSON = json.dumps(BODY)
CURL = f"curl http://localhost:8000{CHAT} \\\n  -H 'Content-Type: application/json' \\\n  -d '{JSON}'"
CLIENT = "from openai import OpenAI\nclient = OpenAI(base_url='http://gpu-7:8000/v1')\n"


def asked(text, engine="vllm"):
    return asked_in([Source("report", text)], engine)


def read(text, engine="vllm"):
    return [(one.method, one.path, json.loads(one.sent or "null")) for one in asked(text, engine).requests]


def fenced(code, language="python"):
    return f"It fails.\n\n```{language}\n{code}\n```\n"


@pytest.mark.parametrize(
    "text",
    [
        CURL,
        fenced(f"$ {CURL}", "bash"),
        CURL.replace("\n", "\r\n"),
        CURL.replace("\\\n", "\\ \n"),
        "\n".join(f"> {line}" for line in CURL.splitlines()),
        f"curl -X POST --data-raw '{json.dumps(BODY, indent=2)}' https://gateway.example/team/llm{CHAT}",
        f'curl "$URL{CHAT}" -d {json.dumps(JSON)}',
        f"curl localhost:8000{CHAT} -d @- <<EOF\n{JSON}\nEOF",
        f"curl localhost:8000{CHAT} -d @body.json\n\nbody.json:\n{fenced(JSON, 'json')}",
        fenced(JSON, "json"),
        fenced(f"{CLIENT}client.chat.completions.create(**{BODY!r}, timeout=5)"),
        fenced(
            f"{CLIENT}def ask(words, most=7):\n    turns = []\n    turns.append(dict(role='user', content=f'Hi {{words}}'))\n"
            "    return client.chat.completions.create(model='m', messages=turns, stream=True, extra_body={'max_tokens': most})\n"
            "ask('there')"
        ),
        fenced(f"import requests\nBASE = 'http://h:1'\nrequests.post(BASE + '{CHAT}', json={BODY!r})"),
        fenced(f"import json, httpx\nbody = {BODY!r}\nhttpx.post('http://h:1{CHAT}', data=json.dumps(body))"),
    ],
)
def test_one_request_in_each_way_that_people_write_it(text):
    assert read(text) == [("POST", CHAT, BODY)] and asked(text).requests[0].remarks == ()


@pytest.mark.parametrize("verb", ["get", "post", "put"])
def test_a_request_with_no_body_keeps_its_method(verb):
    code = f"import requests\nrequests.{verb}('http://h:1/flush_cache')"
    assert read(fenced(code)) == [(verb.upper(), "/flush_cache", None)]


def test_an_apostrophe_that_ends_the_shells_quote_is_read_as_it_was_meant():
    assert read(CURL.replace("Hi there", "What's up"))[0][2]["messages"][0]["content"] == "What's up"


def test_anthropics_client():
    code = "import anthropic\nanthropic.Anthropic().messages.create(model='m', max_tokens=5, messages=[])"
    assert read(fenced(code)) == [("POST", "/v1/messages", {"model": "m", "max_tokens": 5, "messages": []})]


def test_an_offline_call_keeps_its_sampling_parameters():
    code = "from vllm import LLM, SamplingParams\nllm = LLM('m')\nllm.generate(['a'] * 2**1, SamplingParams(top_k=3))"
    assert read(fenced(code)) == [("CALL", "LLM.generate", {"prompts": ["a", "a"], "sampling_params": {"top_k": 3}})]
    code = "import sglang as sgl\nsgl.Engine(model_path='m').generate('a', {'top_k': 3})"
    assert read(fenced(code), "sglang") == [("POST", "/generate", {"text": "a", "sampling_params": {"top_k": 3}})]


def test_a_benchmark_becomes_a_few_requests_of_its_shape():
    command = "python -m sglang.bench_serving --backend sglang --random-input-len 3000 --num-prompts 500"
    (request,) = asked(command, "sglang").requests
    assert (request.path, len(json.loads(request.sent)["input_ids"]), request.copies) == ("/generate", 3000, 8)
    assert "cut down" in request.remarks[0]


def test_a_benchmarks_extra_body_keeps_its_underscores():
    (request,) = asked("vllm bench serve --extra-body='{\"top_k\": 5}' --random_input_len=9").requests
    assert (json.loads(request.sent)["top_k"], len(json.loads(request.sent)["prompt"])) == (5, 9)


def test_what_the_report_does_not_show_is_named():
    code = f"{CLIENT}client.completions.create(model='m', prompt=open('p').read(), seed=pick())"
    (request,) = asked(fenced(code)).requests
    assert json.loads(request.sent) == {"model": "m", "prompt": "Hello"}
    assert request.remarks == ("`prompt` made up", "`seed` left out")


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("[n for n in [1, 2, 3] if n > 1]", [2, 3]),
        ("[a + b for a in ['1', '2'] for b in ['x', 'y'] if b != 'y']", ["1x", "2x"]),
        ("None or 'a' or 'b'", "a"),
        ("'{1} {0} {0}'.format('a', 'b')", "b a a"),
        ("'{n}{m}'.format(n=0, m='')", "0"),
        ("""'Fill {{"a": {}}}'.format(1)""", 'Fill {"a": 1}'),
        ("f'Pick {[None, True]}'", "Pick [None, True]"),
    ],
)
def test_a_prompt_has_the_value_that_python_gives_it(typed, value):
    (request,) = asked(fenced(f"{CLIENT}client.completions.create(model='m', prompt={typed})")).requests
    assert json.loads(request.sent)["prompt"] == value and not request.remarks


@pytest.mark.parametrize(
    "typed",
    [
        "[n for n in [1, 2] if is_wanted(n)]",
        "'{:>4}'.format(1)",
        "[1] * len('a' + unknown)",
        "[1] * len([*unknown])",
        "'yes' if 'a' + unknown == 'ab' else 'no'",
    ],
)
def test_a_prompt_that_cannot_be_worked_out_is_said_to_be_made_up(typed):
    (request,) = asked(fenced(f"{CLIENT}client.completions.create(model='m', prompt={typed})")).requests
    assert request.remarks == ("`prompt` made up",)


def test_a_body_that_is_not_in_the_report_is_unread_and_not_made_up():
    found = asked(f"First:\ncurl localhost:8000{CHAT} -d @secret.json")
    assert (found.requests, [place.line for place in found.unread]) == ([], [2])


@pytest.mark.parametrize(
    "text",
    [
        "curl -LsSf https://example.org/install.sh | sh",
        "healthcheck:\n  test: curl -f http://localhost:8000/health",
        fenced('{"object": "chat.completion", "model": "m", "text": "a", "choices": []}', "json"),
        fenced("model = AutoModel.from_pretrained('m')\nmodel.generate(ids, max_new_tokens=5)"),
        "I ran `bench_serving --backend sglang` as the docs say.",
    ],
)
def test_look_alikes_are_no_requests(text):
    assert read(text) == []


def test_nothing_in_a_report_is_run(tmp_path):
    mark = tmp_path / "mark"
    code = f"{CLIENT}client.completions.create(model='m', prompt=str(open({str(mark)!r}, 'w')))"
    text = f'{fenced(code)}curl localhost:1/generate -d "{{\\"text\\": \\"$(touch {mark})\\"}}"'
    assert len(read(text)) == 2 and not mark.exists()


@pytest.mark.parametrize(
    "prompt",
    [
        "'a' * 10**12",
        "[[0] * 10**6] * 10**6",
        "9 ** 9 ** 9",
        "f'{1:>9999999999}'",
        "'a' * n",
        "[i for i in range(10**12)]",
    ],
)
def test_a_value_of_any_size_is_not_built(prompt):
    found = asked(fenced(f"{CLIENT}client.completions.create(model='m', prompt={prompt})"))
    assert found.unread or found.requests[0].remarks


PIECES = ["curl ", "-d ", "'", '"', "{", "}", "[", "(", ")", "\n", "```", "\\", '"messages": ', CHAT, " h:1", "x.post("]


@given(st.lists(st.sampled_from([*PIECES, JSON, "import a\n", "bench_serving --backend ", "\ud800"]), max_size=30))
def test_any_text_is_read_without_an_error(pieces):
    for request in asked("".join(pieces)).requests:
        assert request.path.startswith("/") and json.loads(request.sent or "1") is not None


def test_whole_programs_are_listed_and_a_client_is_told_from_a_script():
    blocks = [f"{CLIENT}print(client)", "x = 1", "import vllm\nvllm.LLM('m')", "import torch\nnot python ("]
    found = asked("".join(map(fenced, blocks))).blocks
    assert [(block.source.strip(), block.is_a_client) for block in found] == [(blocks[0], True), (blocks[2], False)]


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("The raw model output is:\n```\n  a <b>\n```", "  a <b>"),
        ("It wrote\n```\n<tool_call>f</tool_call>\n```", "<tool_call>f</tool_call>"),
        ("Expected:\n```\n<tool_call>f</tool_call>\n```", None),
        ("The model output is:\n```\n<think>a ... b\n```", None),
        ('{"message": {"role": "assistant", "content": "a</think>b"}}', "a</think>b"),
        ('{"message": {"role": "assistant", "content": "parsed already"}}', None),
    ],
)
def test_only_the_models_raw_and_whole_output_is_taken(text, output):
    assert (asked(text).output or (None, None))[1] == output


@pytest.mark.parametrize(
    "text", [JSON, f"[{JSON}]", CURL, json.dumps({"method": "post", "path": f"http://h:1{CHAT}", "body": BODY})]
)
def test_a_file_gives_a_request_and_what_is_kept_gives_it_again(text):
    requests = requests_of(text, "r.json", "vllm")
    for one in (*requests, *requests_of(as_json(requests), "r.json", "vllm")):
        assert (one.method, one.path, json.loads(one.sent)) == ("POST", CHAT, BODY)


def test_the_triagers_own_broken_body_is_sent_as_it_is():
    assert requests_of(f"curl h:1{CHAT} -d 'not json'", "r", "vllm")[0].sent == "not json"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no request"),
        (JSON[:-1], "not valid JSON"),
        ('{"body": {}}', "has no path"),
        ('{"path": "/a", "bdy": {}}', "'bdy'"),
        ('{"path": "/a", "copies": 0}', "from 1 to 64"),
        ('{"path": "generate"}', "no method and path"),
        ('{"path": "LLM.chat", "body": {}}', "prompts or messages"),
        (f"curl h:1{CHAT} -d @other.json", "not in that file"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        requests_of(text, "r.json", "vllm")
