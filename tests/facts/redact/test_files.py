import io
import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from support import SHARED, leaks_in, leaky_report, needs_shared, triage

from diagtools.facts.redact import Redactor, streaming
from diagtools.facts.redact.live_secrets import lines_with_live_secrets
from diagtools.facts.redact.sensitive_spans import Searched
from diagtools.output.export.redact_file import redact_file


def redacted_and_left(data, chunk=1 << 20):
    target = io.BytesIO()
    chunks = [data[at : at + chunk] for at in range(0, len(data), chunk)]
    left = redact_file(lambda: iter(chunks), "file", Redactor(), target)
    return target.getvalue(), left


def redacted(data, chunk=1 << 20):
    return redacted_and_left(data, chunk)[0]


def test_a_log_is_redacted_and_the_original_is_never_changed(cli, tmp_path):
    log = tmp_path / "run.log"
    log.write_text(leaky_report())
    status, out, err = cli("redact", log)
    assert (status, leaks_in(out)) == (0, []) and "1 GPU UUID" in err and "live secret" in err
    assert cli("redact", log, "-o", tmp_path / "clean.log")[0] == 0 and (tmp_path / "clean.log").read_text() == out
    assert cli("redact", log, "-o", log)[0] == 2 and log.read_text() == leaky_report()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_nothing_else_in_a_log_changes(encoding):
    text = "é 12.8.4.400\r\n\x1b[36m{}\x1b[0m rank 1\r\n{} rank 2\r\nnvidia-cublas-cu12       12.8.4.1"
    data = text.format("10.0.0.1", "10.0.0.2").encode(encoding)
    assert redacted(data) == text.format("<address-1>", "<address-2>").encode(encoding)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("env:\n  - name: HF_TOKEN\n    value: plainword\n", "plainword"),
        ("-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkq" * 4 + "\n-----END PRIVATE KEY-----\n", "MIIE"),
        ("curl -H 'X-API-Key: k3y-value' -H 'Cookie: session=c00kie-value'", "value"),
        ("cache in /data/marguerite/.cache/vllm", "marguerite"),
        ("link/ether 0c:42:a1:12:34:56", "a1:12"),
        ("later on tanager7\ntanager7:12:34 [0] NCCL INFO", "tanager7"),
    ],
)
def test_more_ways_that_a_log_gives_things_away(text, hidden):
    assert hidden not in redacted(text.encode()).decode()


def test_aliases_of_an_earlier_pass_are_not_given_out_again():
    assert redacted(b"<address-1> to 10.0.0.9") == b"<address-1> to <address-2>"


def test_any_notebook():
    outputs = [
        new_output("stream", text=leaky_report()),
        new_output("display_data", {"text/html": "<td>10.44.55.66</td>", "image/png": "hf_" + "A" * 40}),
        new_output("error", ename="E", evalue="", traceback=["\x1b[32m/home/marguerite/a.py\x1b[0m"]),
    ]
    metadata = {"widgets": {"state": "typed text"}, "papermill": {"parameters": {"hf_token": "short"}}}
    notebook = new_notebook(
        cells=[new_code_cell('login(token="fl4g-s3cret-v4lue")', outputs=outputs)], metadata=metadata
    )
    content, result = redacted_and_left(nbformat.writes(notebook).encode())
    text = content.decode()
    clean = nbformat.reads(text, as_version=4)
    nbformat.validate(clean)
    assert leaks_in(text) == [] and "short" not in text and "typed text" not in text and result.pictures == 1
    assert clean.cells[0].outputs[1].data == {"text/html": "<td>&lt;address-1&gt;</td>", "image/png": "hf_" + "A" * 40}


def test_our_own_unredacted_notebook_stays_readable(cli, tmp_path):
    (tmp_path / "report.txt").write_text(leaky_report())
    cli("triage", tmp_path / "report.txt", "--no-redact", "-o", tmp_path / "raw.ipynb")
    assert cli("redact", tmp_path / "raw.ipynb", "-o", tmp_path / "clean.ipynb")[0] == 0
    assert leaks_in((tmp_path / "clean.ipynb").read_text()) == []
    again = json.loads(cli("triage", tmp_path / "clean.ipynb", "--json")[1])
    assert again["system"] == triage(leaky_report())["system"]


@pytest.mark.parametrize(
    ("line", "live"),
    [
        ("HF_TOKEN=hf_QwErTyUiOpAsDfGhJkLzXcVbNm1928374650", True),
        ("--api-key 9f8e7d6c5b4a39281706f5e4", True),
        ("HF_TOKEN=hf_xxxxxxxxxxxxxxxxxxxxxxxxxxxx", False),
        ("--api-key token-abc123 HF_TOKEN=$HF_TOKEN api_key='EMPTY'", False),
        ("tokenizer='meta-llama/Llama-3.1-8B-Instruct'", False),
    ],
)
def test_only_a_secret_that_looks_real_is_warned_of(line, live):
    assert bool(list(lines_with_live_secrets(Searched(line)))) == live


@needs_shared
def test_no_sample_is_diagnosed_otherwise_once_redacted():
    def gist(data):
        result = triage(data.decode(errors="replace"))
        error, outcomes = result["root_error"] or {}, [found["outcome"] for found in result["decisions"]]
        findings = [(found["id"], found["confidence"]) for found in result["findings"]]
        return (
            result["status"],
            findings,
            outcomes,
            result["system"],
            result["topology"],
            error.get("type"),
            error.get("line"),
        )

    for path in sorted((SHARED / "reports").glob("*.txt")):
        assert gist(redacted(path.read_bytes())) == gist(path.read_bytes()), path.name


def test_a_log_is_the_same_however_it_is_cut_into_windows(monkeypatch):
    lines = [f"tanager7 rank {n} é\n--api-key \\\n  wombat-{n}-{'x' * (n % 40)}" for n in range(300)]
    text = "\n".join([*lines, "tanager7:12:34 [0] NCCL INFO"])
    monkeypatch.setattr(streaming, "_CONTEXT", 128)
    clean = redacted(text.encode(), chunk=97).decode()
    assert clean == Redactor().text(text) and clean.count("<host-1>") == 301 and "<secret-300>" in clean


def test_a_live_secret_is_told_by_its_line_in_the_whole_log(monkeypatch):
    monkeypatch.setattr(streaming, "_CONTEXT", 128)
    text = "a line\n" * 700 + "HF_TOKEN=hf_QwErTyUiOpAsDfGhJkLzXcVbNm1928374650\n" + "a line\n" * 700
    assert redacted_and_left(text.encode(), chunk=100)[1].live_secret_lines == [701]


def test_past_the_limit_of_its_memory_secrets_still_go_and_the_user_is_told(monkeypatch, cli, tmp_path):
    monkeypatch.setattr("diagtools.facts.redact.redactor._MEMORY", 4200)
    (tmp_path / "log").write_text("".join(f"Bearer wombat-{n}\n" for n in range(50)))
    status, out, err = cli("redact", tmp_path / "log")
    assert (status, out.splitlines()[9:11]) == (0, ["Bearer <secret-10>", "Bearer <secret>"])
    assert "wombat" not in out and "too many different secrets" in err


def test_in_a_json_file_a_flag_or_a_name_beside_the_value_marks_it():
    document = {"args": ["--api-key", "abc", "--port", "8000"], "env": [{"name": "HF_TOKEN", "value": "def"}]}
    clean = {
        "args": ["--api-key", "<secret-1>", "--port", "8000"],
        "env": [{"name": "HF_TOKEN", "value": "<secret-2>"}],
    }
    assert json.loads(redacted(json.dumps(document).encode())) == clean


def test_a_prompt_goes_whole_however_long_it_is(cli, tmp_path):
    (tmp_path / "in.log").write_text(f"up\nprompt: '{'tell Ingrid ' * 300_000}'\ndown\n")
    assert cli("redact", tmp_path / "in.log", "-o", tmp_path / "out.log")[0] == 0
    assert (tmp_path / "out.log").read_text() == "up\nprompt: '<text-1>\ndown\n"


def test_a_request_in_json_loses_its_text(cli, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps({"messages": [{"role": "user", "content": "tell the board"}]}))
    assert json.loads(cli("redact", tmp_path / "in.json")[1]) == {"messages": [{"role": "user", "content": "<text-1>"}]}
