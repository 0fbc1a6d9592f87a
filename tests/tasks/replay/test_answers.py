"""A request is proven, bisected and cut down like a crash. Real git and uv, with a toy for the engine."""

import json

import pytest
from repositories import FILE, MESSAGE, WORKS, report_on

import diagtools
from diagtools.tasks.replay.requests.answer_fields import fields_of
from diagtools.util.errors import InputError

BODY = {"model": "m", "prompt": "Hello", "n": 2, "stop": ["a", None, "b"], "top_p": 0.5}
ASKS = f"vllm serve --enforce-eager\ncurl localhost:8000/v1/completions -d '{json.dumps(BODY)}'\n"
CHOKES = f"{WORKS}def answer(body):\n    if None in body.get('stop', []):\n        raise ValueError({MESSAGE!r})\n"


def says(text, more=""):
    """Its id and its time are new in every answer."""
    ours = "'id': __import__('uuid').uuid4().hex, 'created': __import__('time').time_ns()"
    return {FILE: f"{WORKS}def answer(body):\n    return {{{ours}, 'choices': [{{'text': {text!r}}}], {more}}}\n"}


def proven(project, before, after):
    project.commit("Before", before)
    project.pull_request(7, "Try", after)
    return diagtools.replay_launch(ASKS, git=project.folder, pr=7)


def test_a_pull_request_fixes_a_request_that_raises(project):
    replay = proven(project, {FILE: CHOKES}, says("a"))
    assert [(run.outcome, run.requests[0].status) for run in replay.runs] == [("other-error", 500), ("started", 200)]
    assert replay.change.verdict == "fixes" and replay.runs[0].requests[0].where == "line 2"


def test_a_changed_answer_is_shown_and_not_called_a_fix(project):
    replay = proven(project, says("a"), says("  a"))
    assert [(one.what, one.values) for one in replay.differences] == [("choices[0].text", ('"a"', '"  a"'))]
    assert replay.change.verdict == "changes-answer" and "not judged" in replay.change.reason
    assert diagtools.load(replay.to_dict()) == replay


@pytest.mark.parametrize("more", ["", "'luck': __import__('random').random()"])
def test_ids_times_and_chance_are_no_change(project, more):
    replay = proven(project, says("a", more), says("a", f"{more} "))
    assert (replay.differences, replay.change.verdict) == ((), "cannot-tell")


@pytest.mark.parametrize("hash_order", [str.__lt__, str.__gt__])
def test_a_bisect_follows_the_difference_and_no_other(project, hash_order):
    while not "4" < (old := project.commit("Answer", says("a"))) < "c":  # so that there are hashes on both sides
        pass
    project.commit("Count tokens (#4)", says("a", "'usage': 1"))
    project.others(3)
    change = project.commit("Keep the indent (#5)", says("  a", "'usage': 1"))
    while not hash_order(project.head, old):
        project.others(1)
    replay = diagtools.replay_launch(ASKS, git=project.folder, on=[old, "main"], find_fix=True)
    assert (replay.fixed_by.commit, replay.searches[0].follows_an_answer, replay.fixed_in) == (change, True, {})
    assert "fix" not in str(replay).partition("\n")[0].lower()


def test_shrinking_leaves_what_the_error_needs(project):
    replay = diagtools.replay_launch(ASKS, git=project.folder, on=project.commit("Break", {FILE: CHOKES}), shrink=True)
    assert json.loads(replay.shrunk.request)["body"] == {"model": "m", "stop": [None]}


def test_a_reports_code_is_listed_and_is_not_handed_to_the_engine(project):
    commit = project.commit("Answer", says("a"))
    asks = ASKS.replace('"n": 2', '"chat_template": "{{ x }}"') + "```python\nimport vllm\nprint(1)\n```\n"
    asks += 'curl localhost:8000/collective_rpc -d \'{"method": "x"}\'\n'
    replay = diagtools.replay_launch(f"vLLM Version: 0.26.1.dev3+g{commit[:9]}\n{asks}", git=project.folder)
    (request,) = replay.runs[0].requests
    assert "chat_template" not in request.sent and "since that is code" in request.remarks[0]
    assert (replay.runs[0].script, replay.blocks[0].has_run) == (None, False) and "--script 1" in str(replay)


def test_one_half_of_prefill_and_decode_gets_no_request_of_the_reports(project):
    asks = ASKS.replace("--enforce-eager", "--disaggregation-mode prefill")
    replay = diagtools.replay_launch(asks, git=project.folder, on="main")
    assert [one.origin for one in replay.runs[0].requests] == ["probe"] and "needs a router" in " ".join(replay.notes)


def test_the_reporters_words_are_hidden_wherever_they_come_back_and_the_triagers_are_not(project):
    words = "our merger with Contoso closes on Friday"
    commit = project.commit("Echo", {FILE: f"{WORKS}def answer(body):\n    return {{'odd': '<' + body['prompt']}}\n"})
    options = {"git": project.folder, "on": commit}
    theirs = diagtools.replay_launch(ASKS.replace("Hello", words), **options)
    assert theirs.runs[0].requests[0].status == 200 and "Contoso" not in json.dumps(theirs.to_dict())
    assert words in str(diagtools.replay_launch(ASKS.replace("Hello", words), redact=False, **options))
    token = "hf_QwErTyUiOpAsDfGhJkLzXcVbNm1928374650"
    ours = str(diagtools.replay_launch(ASKS, request={"model": "m", "prompt": f"{words} {token}"}, **options).to_dict())
    assert words in ours and "QwErTy" not in ours


def test_a_name_that_stands_alone_in_the_reporters_request_is_hidden_too(project):
    commit = project.commit("Echo", {FILE: f"{WORKS}def answer(body):\n    return body\n"})
    body = {"prompt": "Zyxcorp", "stop": ["<to=Marguerite>"], "tools": [{"tanager_id": {"type": "string"}}], "top_k": 3}
    asks = f"vllm serve\ncurl localhost:8000/v1/completions -d '{json.dumps(body)}'"
    shown = json.dumps(diagtools.replay_launch(asks, git=project.folder, on=commit).to_dict())
    assert [word for word in ("Zyxcorp", "Marguerite", "tanager", "top_k", "string") if word in shown] == [
        "top_k",
        "string",
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"script": 2}, "no Python block 2"),
        ({"script": "absent.py"}, "cannot read absent.py"),
        ({"request": BODY, "client": 1}, "not both"),
        ({"serve": 0, "find_fix": True}, "one revision"),
        ({"serve": 70000}, "no such port"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(project, options, cause):
    with pytest.raises(InputError, match=cause):
        diagtools.replay_launch(report_on(project.head), git=project.folder, **options)
    assert project.toy.started == []


def test_a_stream_of_tool_calls_is_joined_by_each_calls_index():
    def chunk(index, arguments):
        delta = {"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}
        return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n"

    fields = fields_of("/v1/chat/completions", chunk(0, "[1") + chunk(1, "[2]") + chunk(0, "]"))
    assert [value for name, value in fields.items() if name.endswith("arguments")] == ['"[1]"', '"[2]"']
