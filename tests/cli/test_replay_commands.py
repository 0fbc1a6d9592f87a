"""`replay` and `triage --replay`, with made-up results in place of the engine's."""

import json
import re
from types import SimpleNamespace

import nbformat
import pytest
from replays import fixed, replay, run, too_large
from support import cell_outputs, dump, leaks_in, leaky_report

import diagtools
from diagtools.output.export.write_result import write_results

LAUNCH = "vllm serve Qwen/Qwen3-Next-80B-A3B-Instruct --tensor-parallel-size 2\n"
MESSAGE = "the gate has an odd size"  # no rule knows it
TRACEBACK = f'Traceback (most recent call last):\n  File "vllm/a.py", line 1, in f\nValueError: {MESSAGE}'
REPORT = dump("0.26.0", flashinfer="0.6.12") + LAUNCH + TRACEBACK + "\n"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"


@pytest.fixture
def engine(monkeypatch):
    """Set its `result`, and read its `calls`."""

    def replay_report(report, options, **more):
        fake.calls.append((report, {**{name: value for name, value in vars(options).items() if value}, **more}))
        return fake.result

    fake = SimpleNamespace(result=fixed(), calls=[])
    monkeypatch.setattr("diagtools.cli.replaying.replay_report", replay_report)
    monkeypatch.setattr("diagtools.tasks.replay.run_replay.replay_report", replay_report)  # for `check`
    return fake


@pytest.fixture
def report(tmp_path):
    (tmp_path / "report.txt").write_text(REPORT)
    return tmp_path / "report.txt"


@pytest.fixture
def triaged(cli, engine, report):
    """A function from a replay to the text that `triage --replay` writes, or with no suffix prints."""

    def text(result, suffix=None):
        engine.result = result
        if suffix is None:
            return " ".join(cli("triage", report, "--replay")[1].split())
        assert cli("triage", report, "--replay", "-o", report.with_suffix(suffix))[0] == 0
        return report.with_suffix(suffix).read_text()

    return text


@pytest.mark.parametrize("command", [["replay"], ["triage", "--replay"]])
def test_the_flags_reach_the_engine(cli, engine, report, command):
    flags = [
        "--model-dir",
        "m",
        "--draft-dir",
        "d",
        "--release",
        "vllm==0.27.0",
        "--find-fix",
        "--time-limit",
        "9",
        "--set",
        "tp=4",
        *("--request", "r.json", "--say", "Hi", "--client", "1", "--script", "s.py"),
    ]
    status, out, _ = cli(*command, report, *flags, "--json", "--no-redact")
    ((given, options),) = engine.calls
    assert given.setting("tensor_parallel_size").value == "4"
    expected = {"model_dir": "m", "draft_dir": "d", "release": "vllm==0.27.0", "find_fix": True, "time_limit": 9.0}
    expected |= {"request": "r.json", "say": "Hi", "client": "1", "script": "s.py"}
    assert [source.text for source in options.pop("sources")] == [REPORT]
    assert options == {**expected, "redactor": None, "progress": True}
    assert status == 0 and diagtools.load(json.loads(out).get("replay") or json.loads(out)) == fixed()


def test_the_engine_gets_a_redacted_report_and_its_redactor(cli, engine, report):
    report.write_text(leaky_report())
    _, _, err = cli("replay", report)
    ((given, options),) = engine.calls
    assert leaks_in(repr(given)) == [] and "looks like a live token" in err
    assert leaks_in(options["redactor"].text("on tanager-07")) == []


@pytest.mark.parametrize(
    ("outcome", "status"),
    [("same-error", 0), ("started", 0), ("other-error", 0), ("simulation-stopped", 1), ("not-run", 1)],
)
def test_the_status_says_whether_the_replay_ran(cli, engine, report, outcome, status):
    engine.result = replay(run(outcome))
    assert cli("replay", report)[0] == status
    assert cli("triage", report, "--replay")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["triage", "--find-fix"], "needs --replay"),
        (["triage", "--model-dir", "m"], "needs --replay"),
        (["triage", "--release", "vllm==0.26.0"], "needs --replay"),
        (["replay", "-o", "out.pdf"], "cannot tell the format"),
        (["replay", "-o", "nowhere/out.json"], "there is no folder"),
        (["replay", "--set", "tp"], "KEY=VALUE"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(cli, engine, report, arguments, cause):
    status, out, err = cli(*arguments, report)
    assert (status, out, engine.calls) == (2, "", []) and cause in err


def test_triage_alone_replays_nothing(cli, engine, report):
    assert "replay" not in json.loads(cli("triage", report, "--json")[1]) and engine.calls == []


def test_json_can_go_to_a_file(cli, engine, report):
    _, out, _ = cli("replay", report, "-o", report.with_suffix(".json"))
    assert out.startswith("Reproduced on") and json.loads(report.with_suffix(".json").read_text()) == fixed().to_dict()


def test_the_notebook_is_executed_and_stores_the_replay(cli, engine, report):
    path = report.with_suffix(".ipynb")
    cli("replay", report, "-o", path)
    first, data, *_ = nbformat.read(path, as_version=4).cells
    stored = {}
    exec(data.source, stored)
    assert diagtools.load(stored["FACTS"]) == fixed() and "**Reproduced on vLLM `0.26.0`; first starts" in first.source
    assert len(cell_outputs(path, "image/png")) == 3


@pytest.mark.parametrize("suffix", [".md", ".html", ".ipynb"])
def test_any_result_can_be_written_with_a_replay_after_it(tmp_path, suffix):
    write_results(tmp_path / f"out{suffix}", [diagtools.diagnose(REPORT)], too_large())
    text = (tmp_path / f"out{suffix}").read_text()
    assert text.index("Unknown error") < text.index("The weights do not fit")


def test_the_reply_opens_with_the_proof_and_asks_for_nothing_more(triaged):
    text = triaged(fixed(), ".md")
    marks = ("**Fixed in vLLM `0.29.0`.**", "**Reproduced on vLLM `0.26.0`.**", "Upgrade to vLLM `0.29.0`")
    marks += ("launch without `--moe-backend`",)
    marks += ("says nothing of kernels", MESSAGE, "How it was replayed", "Not passed to the engine: `--worker-cls`")
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places) and places[0] == 0
    assert "without `--enforce-eager`" not in text and "Unknown error" not in text and "To narrow it down" not in text


def test_a_fix_goes_ahead_of_the_generic_advice(triaged, report):
    report.write_text(dump("0.26.0", gpu="NVIDIA L20") + OUT_OF_MEMORY)
    advice = diagtools.diagnose(report.read_text()).symptom.advice[0].split("`")[0]
    text = triaged(too_large(), ".md")
    marks = ("they take 64.5 GiB on rank 0", "Upgrade to SGLang `0.5.10`", "<summary>Details", advice)
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places)


@pytest.mark.parametrize("outcome", ["simulation-stopped", "other-error", "started", "not-run"])
def test_a_replay_that_proves_nothing_leaves_the_reply_as_it_was(cli, triaged, report, outcome):
    cli("triage", report, "-o", report.with_name("plain.md"))
    assert triaged(replay(run(outcome), verdict="incomplete"), ".md") == report.with_name("plain.md").read_text()


def test_weights_that_do_not_fit_are_proof_only_against_the_reporters_card(triaged, report):
    result = replay(run("simulation-stopped", weights_gib=(90.0,)), verdict="incomplete")
    text = triaged(result, ".md")
    assert text.startswith("**Too large for the card.**") and "NoneType" not in text and "DeepGEMM" not in text
    report.write_text(LAUNCH + TRACEBACK)
    assert "90.0" not in triaged(result, ".md")


@pytest.mark.parametrize("suffix", [None, ".md", ".html", ".ipynb"])
def test_the_engines_choice_outranks_the_trace(triaged, suffix):
    text = triaged(replay(run("started", chosen={"attention": "FLASHINFER, GDN_ATTN", "block_size": 576})), suffix)
    text = text.replace("<code>", "").replace("</code>", "").replace("`", "").replace("&#x27;", "'")
    assert "For the block size, the engine's own code chose 576 in the replay. That outranks our trace" in text
    assert "which gives 544" in text and "For the attention backend" not in text
    assert "Attention: FLASHINFER, page" not in text
    assert suffix in (None, ".md") or "All-reduce" in text


@pytest.mark.parametrize(
    "runs",
    [
        [run("started", chosen={"attention": "FLASHINFER_VLLM_V1", "block_size": 544, "fusion": True})],
        [run("started", chosen={"attention": "TRITON_ATTN", "block_size": 16}, steered={"attention": ("cutlass",)})],
        [run("started", "0.35.0", chosen={"block_size": 576})],
        [run("started", chosen={"attention": "TRITON_ATTN"}, ignored=("--attention-config",))],
    ],
    ids=["agrees", "steered", "another-release", "lost-flag"],
)
def test_other_choices_leave_the_trace_standing(triaged, runs):
    text = triaged(replay(*runs), ".html")
    assert "Attention: <code>FLASHINFER</code>" in text and "own code chose" not in text


def test_fusion_is_held_against_the_trace_too(triaged):
    text = triaged(replay(run("started", chosen={"fusion": False})))
    assert "For all-reduce fusion, the engine's own code chose off in the replay. That outranks" in text


BRIDGED = dump("0.26.0", "0.6.14", gpu="NVIDIA H100 NVL", link="NV12") + "vllm serve Qwen/Qwen3-32B -tp 2\n"
UNFUSED = replay(run("started", chosen={"fusion": []}))


@pytest.mark.parametrize("suffix", [None, ".md", ".html", ".ipynb"])
def test_what_an_overruled_trace_predicted_is_in_no_output(triaged, report, suffix):
    report.write_text(BRIDGED)
    assert "mnnvl-null-multicast" in triaged(replay(run("started", chosen={"fusion": ["fuse_allreduce_rms"]})), suffix)
    text = triaged(UNFUSED, suffix)
    assert "mnnvl-null-multicast" not in text and "outranks our trace" in text
    assert not re.search(r"All-reduce: \W*(code>)?crash", text)


def test_the_json_follows_the_replay_and_so_does_what_is_read_back(cli, engine, report):
    report.write_text(BRIDGED)
    engine.result = UNFUSED
    document = json.loads(cli("triage", report, "--replay", "--json")[1])
    allreduce = document["decisions"][0]
    assert (document["findings"], allreduce["outcome"], allreduce["overruled"]) == ([], "off", True)
    assert [step["value"] for step in allreduce["steps"] if step["reached"] != "never"] == ["yes", "no"]
    of_an_earlier_release = {**json.loads(cli("triage", report, "--json")[1]), "replay": document["replay"]}
    for stored in (document, document["facts"], of_an_earlier_release):
        assert diagtools.load(stored).to_dict()["decisions"] == document["decisions"]
    # The replay says nothing of another launch.
    assert diagtools.diagnose(json.dumps(document), given={"dtype": "half"}).failure_ids == ["mnnvl-null-multicast"]


def test_a_check_follows_the_replay_too(cli, engine):
    launch = ["--release", "vllm==0.26.0", "--set", "gpu=2 x H100 NVL", "--", "vllm", "serve", "m", "-tp", "2"]
    engine.result = UNFUSED
    assert "mnnvl-null-multicast" in cli("check", *launch)[1]
    for flags in (["--replay"], ["--replay", "--json"]):
        status, out, _ = cli("check", *flags, *launch)
        assert (status, "mnnvl-null-multicast" in out, "outranks" in out) == (0, False, True)


@pytest.mark.parametrize(
    ("chosen", "is_at_risk"),
    [
        ({"attention": "FLASHINFER", "block_size": 576, "kernel_block_size": 576}, True),
        ({"attention": "FLASHINFER", "block_size": 544, "kernel_block_size": 32}, False),
        ({"attention": "FLASH_ATTN", "block_size": 544, "kernel_block_size": 544}, False),
    ],
)
def test_a_prediction_stays_where_the_replays_answer_leads_to_it_too(chosen, is_at_risk):
    diagnosis = diagtools.diagnose(dump("0.11.0", "0.3.1") + LAUNCH)
    overruled = diagnosis.with_replay(replay(run("started", "0.11.0", chosen=chosen)))
    assert "trtllm-page-size" in diagnosis.failure_ids and overruled.decisions[1].overruled
    assert ("trtllm-page-size" in overruled.failure_ids) == is_at_risk
    assert overruled.decisions[1].step("page").value == str(chosen["kernel_block_size"])


def test_a_model_that_fuses_by_itself_is_not_cleared_by_the_compilers_pass():
    diagnosis = diagtools.diagnose(BRIDGED.replace("Qwen/Qwen3-32B", "deepseek-ai/DeepSeek-V3.2"))
    assert diagnosis.with_replay(UNFUSED).failure_ids == ["mnnvl-null-multicast"]


def test_the_reporters_log_outranks_the_replay(triaged, report):
    report.write_text(REPORT + "INFO 01-01 00:00:00 [cuda.py:1] Using FLASH_ATTN backend.\n")
    result = replay(run("started", chosen={"attention": "FLASHINFER", "block_size": 576}))
    assert "chose FLASHINFER in the replay, but the log shows FLASH_ATTN. The log counts" in triaged(result)
    assert "Attention: <code>FLASH_ATTN</code>" in triaged(result, ".html")
    assert "in the replay" not in triaged(result, ".md")


def test_the_triage_notebook_has_the_replay_and_reads_back(cli, triaged, report):
    cells = json.loads(triaged(fixed(), ".ipynb"))["cells"]
    assert "Upgrade to vLLM `0.29.0`" in "".join(cells[0]["source"])
    assert any("Simulated parts (2)" in page for page in cell_outputs(report.with_suffix(".ipynb"), "text/html"))
    assert json.loads(cli("triage", report.with_suffix(".ipynb"), "--json")[1])["root_error"]["message"] == MESSAGE


@pytest.mark.parametrize("command", [["replay"], ["triage", "--replay"]])
def test_the_output_does_not_overwrite_the_patch(cli, engine, report, command):
    patch = report.with_name("fix.md")
    patch.write_text("a diff")
    status, _, error = cli(*command, report, "--patch", patch, "-o", patch)
    assert (status, patch.read_text()) == (2, "a diff") and "would be overwritten" in error
