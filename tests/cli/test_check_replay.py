"""`check --replay`, with a made-up replay in place of the engine's run."""

import json
from types import SimpleNamespace

import pytest

from diagtools.tasks.replay.replay import RaisedError, Replay, Run, SimulatedMachine

FLAGS = ("--replay", "--release", "vllm==0.27.0", "--set", "gpu=2 x H100")
CARD = SimulatedMachine("H100", 2, (9, 0), 79.6, nvlink=True, multicast=True)
ERROR = RaisedError("ValueError", "192 is not divisible by 128", "ValueError: 192 is not divisible by 128")


def replay(outcome="started", **more):
    return Replay((Run({"vllm": "0.27.0"}, outcome, "model", **more),), engine="vllm", machine=CARD)


@pytest.fixture
def engine(monkeypatch):
    """Set its `result`, and read its `calls`."""

    def replay_report(report, request, **options):
        fake.calls.append((report, {**vars(request), **options}))
        return fake.result

    fake = SimpleNamespace(result=replay(), calls=[])
    monkeypatch.setattr("diagtools.tasks.replay.run_replay.replay_report", replay_report)
    return fake


@pytest.mark.parametrize(
    ("result", "flags", "status"),
    [
        (replay(weights_gib=(70.0,)), "-tp=2", 0),
        (replay(weights_gib=(70.0, 90.0)), "-tp=2", 1),
        (replay("other-error", error=ERROR), "-tp=2", 1),
        (replay("simulation-stopped", error=ERROR), "-tp=2", 0),
        (replay(), "-tp=4", 1),
    ],
)
def test_the_replay_joins_the_json_and_the_exit_status(cli, engine, result, flags, status):
    engine.result = result
    found, out, _ = cli("check", *FLAGS, "--json", "--", "vllm", "serve", "m", flags)
    assert (found, json.loads(out)["kind"], json.loads(out)["replay"]) == (status, "check", result.to_dict())


def test_a_local_model_reaches_the_replay_and_not_the_output(cli, engine, tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "annelise")
    model = tmp_path / "annelise" / "model"
    model.mkdir(parents=True)
    _, out, _ = cli("check", *FLAGS, "--json", "--", "vllm", "serve", model)
    ((report, options),) = engine.calls
    assert (options["model_dir"], report.setting("model").value) == (str(model), str(model))
    assert (report.engine, report.system.package("vllm").value, report.launches[0].whole) == ("vllm", "0.27.0", True)
    assert options["redactor"] is not None and "annelise" not in out
    cli("check", *FLAGS, "--model-dir", tmp_path, "--", "vllm", "serve", model)
    assert engine.calls[1][1]["model_dir"] == str(tmp_path)


def test_the_replay_follows_the_check_on_the_terminal_and_in_the_file(cli, engine, tmp_path):
    engine.result = replay("other-error", error=ERROR)
    _, out, _ = cli("check", *FLAGS, "-o", tmp_path / "out.md", "--", "vllm", "serve", "m", "-tp", "4")
    for text in (out, (tmp_path / "out.md").read_text()):
        assert text.index("needs 4 GPUs") < text.index("192 is not divisible")


def test_a_replay_needs_a_launch(cli, engine):
    status, _, error = cli("check", *FLAGS)
    assert (status, engine.calls) == (2, []) and "needs a launch" in error
