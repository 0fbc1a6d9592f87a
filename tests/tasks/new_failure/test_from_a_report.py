"""`diagtools failures ID --new FOLDER --from REPORT`, and `--against`."""

import ast
import json

import pytest
from support import ILLEGAL_ACCESS, causes, dump, example, leaks_in, leaky_report, model_folder, only_in_ci

import diagtools
from diagtools.analysis.matching.catalogue import get_failure

OURS = "our-bug"
ERROR = "ValueError: Expert map of 96 rows does not fit the quantized shard /data/run7/experts.bin of rank 3"
MAMBA_ALIGN = """vLLM Version: 0.26.0
vllm serve org/hybrid --enable-prefix-caching --max-num-batched-tokens 512
Traceback (most recent call last):
  File "site-packages/vllm/config/vllm.py", line 2266, in validate_block_size
    assert block_size <= self.scheduler_config.max_num_batched_tokens, (
AssertionError: In Mamba cache align mode, block_size (544) must be <= max_num_batched_tokens (512).
"""


def crash(error=ERROR, function="shard_experts", code="raise ValueError(message)"):
    return (
        "vllm serve org/model -tp 2\n"
        "Traceback (most recent call last):\n"
        '  File "/opt/venv/lib/python3.12/site-packages/vllm/model_executor/layers/moe.py", '
        f"line 12, in {function}\n    {code}\n{error}\n\n"
    )


@pytest.fixture
def make(cli, tmp_path, monkeypatch):
    def make(text, *flags):
        (tmp_path / "report.txt").write_text(text)
        made = cli("failures", OURS, "--new", tmp_path / "team", "--from", tmp_path / "report.txt", *flags)
        if made[0] == 0:
            monkeypatch.setenv("DIAGTOOLS_FAILURES", str(tmp_path / "team"))
        return made

    return make


def test_the_rule_takes_other_numbers_and_paths_but_no_other_place(make):
    status, out, _ = make(dump("0.26.0") + crash(), "--no-replay")
    assert status == 0 and "shard_experts" in out
    again = "ValueError: Expert map of 1024 rows does not fit the quantized shard /mnt/x/other.bin of rank 0"
    assert causes(crash(again)) == {OURS: "confirmed"}
    assert causes(f"{again}\n\n") == {OURS: "likely"}
    assert causes(crash(function="load_lora")) == {}
    assert causes(crash("ValueError: Expert map of 96 rows is not sorted")) == {}


@pytest.mark.parametrize(
    "launch",
    [
        """NCCL_DEBUG=INFO vllm serve org/m -tp 2 --enforce-eager --no-enable-prefix-caching -cc '{"mode": 0}' """,
        "vllm serve '/models/my model' --cudagraph-capture-sizes 1 2 4 --max-model-len 8k",
        "python -m sglang.launch_server --model-path org/m --tp 4 --disable-cuda-graph",
    ],
)
def test_the_example_has_the_reports_launch(make, launch):
    def settings(text):
        (found,) = diagtools.diagnose(text).report.launches
        return {name: fact.value for name, fact in found.settings.items()}

    text = crash().replace("vllm serve org/model -tp 2", launch)
    assert make(text, "--no-replay")[0] == 0
    assert len(settings(text)) >= 3 and settings(example(OURS)) == settings(text)


def test_a_bare_assertion_is_known_by_its_line(make):
    assert make(crash("AssertionError", code="assert rows % ranks == 0"), "--no-replay")[0] == 0
    assert causes(crash("AssertionError", code="assert rows % ranks == 0")) == {OURS: "confirmed"}
    assert causes(crash("AssertionError", code="assert rows > 0")) == {}
    assert causes("AssertionError\n\n") == {}


def test_no_file_has_a_secret(make, tmp_path):
    assert make(leaky_report().replace(", in run\n", ", in run\n    connect()\n"), "--no-replay")[0] == 0
    files = [file for file in (tmp_path / "team").rglob("*.*") if file.suffix != ".pyc"]
    assert sorted(file.name for file in files) == ["README.md", "example.txt", "rule.py"]
    assert [leaks_in(file.read_text()) for file in files] == [[], [], []]


@pytest.mark.parametrize(
    "words", ['"); marker(); ("', "'''+marker()+'''", '\\"+marker()+"\\', "{marker()} $id (?P<x> [a-", "\u202e\u2028x"]
)
def test_the_reports_words_stay_text_in_the_rule(make, tmp_path, words):
    text = crash(f"ValueError: Expert map {words} does not fit the shard", code=f"check({words})")
    assert make(text, "--no-replay")[0] == 0
    rule = ast.parse((tmp_path / "team/our_bug/rule.py").read_text())
    assert "marker" not in {node.id for node in ast.walk(rule) if isinstance(node, ast.Name)}
    assert causes(text) == {OURS: "confirmed"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (dump(), "shows no error"),
        (crash(ILLEGAL_ACCESS), "many unrelated bugs"),
        ("KeyError: 0\n\n", "too common"),
    ],
)
def test_what_no_rule_could_tell_from_other_bugs_is_refused(make, tmp_path, text, cause):
    status, _, err = make(text)
    assert (status, cause in err, (tmp_path / "team").exists()) == (2, True, False)


def test_without_a_replay_it_claims_no_fix(make, offline, tmp_path):
    status, out, _ = make(crash().replace("vllm serve org/model -tp 2", ""))
    assert status == 0 and "It has no reproducer" in out
    assert get_failure(OURS).fixed_in == {} and get_failure(OURS).modes == []


def test_it_lists_the_other_reports_that_it_claims(make, cli, tmp_path):
    reports = tmp_path / "reports"
    reports.mkdir()
    (reports / "same.txt").write_text(dump("0.24.0") + crash(ERROR.replace("96", "8")))
    (reports / "elsewhere.txt").write_text(crash(function="load_lora"))
    (reports / "known.txt").write_text(example("cuda-oom"))
    for _, out, _ in (make(crash(), "--no-replay", "--against", reports), cli("failures", OURS, "--against", reports)):
        assert "claims 1 of the 3 reports" in out and "same.txt" in out and "0.24.0" in out
        assert "elsewhere.txt" not in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([OURS, "--from", "x"], "needs --new"),
        ([OURS, "--no-replay"], "--from"),
        (["--against", "."], "takes a failure"),
    ],
)
def test_flags_that_do_not_fit_together(cli, arguments, cause):
    status, _, err = cli("failures", *arguments)
    assert (status, cause in err) == (2, True)


@only_in_ci
def test_a_report_that_replays_gives_a_release_pair(make, cli, tmp_path):
    model = model_folder(tmp_path, "Qwen3NextForCausalLM", "qwen3_next", num_hidden_layers=4)
    assert make(MAMBA_ALIGN, "--model-dir", model, "--set", "gpu=1 x H100")[0] == 0
    result = json.loads(cli("reproduce", OURS, "--json")[1])
    assert (result["verdict"], result["contrast"]) == ("reproduced-and-fixed", "release")
    assert [run["packages"]["vllm"] for run in result["runs"]] == ["0.26.0", "0.27.0"]
