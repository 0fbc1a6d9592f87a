"""A streamed log gives what reading all of it would."""

import gzip
import io
import json
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FOUNDING, SHARED, example, needs_shared, triage

from diagtools.ingest.read import report_files
from diagtools.ingest.read.source import Source
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.report_reader import reader

HEALTHY = "(APIServer pid=1) INFO 01-02 03:04:05 [loggers.py:1] Engine 000: Avg generation throughput: 9.1 tokens/s\n"
UP = "(APIServer pid=1) INFO:     Application startup complete.\n"
FILLER = HEALTHY * 6000


def traceback(error, process="Worker_TP0 pid=5", file="v1/worker/gpu_worker.py"):
    lines = [
        "Traceback (most recent call last):",
        f'  File "/x/site-packages/vllm/{file}", line 1, in f',
        "    g()",
        error,
    ]
    return "".join(f"({process}) ERROR 01-02 03:04:05 [core.py:1] {line}\n" for line in lines)


def start(tp):
    return f"INFO 01-02 03:04:05 [utils.py:1] non-default args: {{'model': 'm', 'tensor_parallel_size': {tp}}}\n"


def streamed(text, encode=str.encode):
    (source,) = reader().upload("report", io.BytesIO(encode(text)))
    assert source.jumps and len(source.text) < len(text)
    return diagnose_sources([source], None).to_dict()


def gist(result):
    findings = [(found["id"], found["confidence"], found["evidence"]) for found in result["findings"]]
    return [result[key] for key in ("status", "system", "topology", "settings", "root_error")], findings


@settings(max_examples=10)
@given(st.sampled_from(FOUNDING), st.integers(700, 21_000))
def test_a_report_anywhere_in_a_large_log(name, lines_above):
    text = HEALTHY * lines_above + example(name) + "\n" + FILLER * 2
    assert gist(streamed(text)) == gist(diagnose_sources([Source("report", text)], None).to_dict())


@needs_shared
def test_each_sample_log_in_the_middle_of_a_large_one(monkeypatch):
    monkeypatch.setattr(report_files, "READ_WHOLE", 1000)
    filler = "a quiet line of the job's own output, " * 10 + "\n"
    for path in sorted((SHARED / "reports").glob("log-*.txt")):
        text = filler * 200 + "\n```\n" + path.read_bytes().decode() + "\n```\n" + filler * 200
        whole = diagnose_sources([Source("report", text)], None).to_dict()
        read = diagnose_sources(reader().upload("report", io.BytesIO(text.encode())), None).to_dict()
        assert (read["root_error"], gist(read)[1]) == (whole["root_error"], gist(whole)[1]), path.name


def test_the_crash_is_found_among_thousands_of_different_errors_in_requests():
    names = [
        f"{'xyz'[n % 3]}{'klmnop'[n % 6]}{n:o}".translate(str.maketrans("01234567", "ghijklmn")) for n in range(3000)
    ]
    noise = "".join(
        traceback(f"KeyError: '{name}'", "APIServer pid=1", "entrypoints/openai/serving_chat.py") + HEALTHY
        for name in names
    )
    ranks = "".join(traceback("RuntimeError: the crash", f"Worker_TP{rank} pid=5") + HEALTHY * 300 for rank in range(4))
    result = streamed(UP + noise + ranks + noise + FILLER)
    assert (result["root_error"]["message"], len(result["root_error"]["processes"])) == ("the crash", 4)
    assert "too many different errors" in result["warnings"][0]


def test_of_many_runs_the_one_that_failed_gives_its_settings():
    def healthy(tp):
        return start(tp) + HEALTHY * 20 + UP + HEALTHY * 400

    text = (healthy(2) + healthy(4)) * 9 + start(2) + traceback("ValueError: no room") + HEALTHY * 20 + healthy(8) * 9
    result = streamed(text)
    assert (result["root_error"]["message"], result["settings"]["tensor_parallel_size"]) == ("no room", "2")


def test_an_error_counts_anew_after_a_restart():
    crash = traceback("ValueError: no room")
    text = FILLER + crash + traceback("KeyError: 'k'") + UP + FILLER + traceback("KeyError: 'k'") + FILLER
    assert streamed(text)["root_error"]["type"] == "KeyError"


def test_an_exception_that_is_not_called_an_error():
    assert (
        streamed(FILLER + traceback("torch._dynamo.exc.Unsupported: a break") + FILLER)["root_error"]["type"]
        == "Unsupported"
    )


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r").encode(),
    ],
)
def test_other_encodings_are_streamed_too(encode):
    assert streamed(FILLER + traceback("ValueError: no room") + FILLER, encode)["root_error"]["line"] == 6004


def test_without_the_native_matcher(monkeypatch):
    text = FILLER + example("mnnvl-null-multicast") + FILLER
    expected = streamed(text)
    monkeypatch.setitem(sys.modules, "hyperscan", None)
    assert streamed(text) == expected


def test_a_secret_in_the_middle_is_told_with_its_true_line(cli, tmp_path):
    (tmp_path / "log").write_text(FILLER + "token hf_QwErTyUiOpAsDfGhJkLzXcVbNm1928374650\n" + FILLER)
    assert "log:6001 holds what looks like a live token" in cli("triage", tmp_path / "log")[2]


def test_memory_does_not_grow_with_the_log(tmp_path):
    with (tmp_path / "log").open("w") as log:
        log.writelines([FILLER + traceback("ValueError: no room") * 50] * 100)
    reader().text("first use", FILLER * 2)
    tracemalloc.start()
    reader().paths([str(tmp_path / "log")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "log").stat().st_size / 3


def test_the_api_takes_a_large_text():
    assert triage(FILLER + traceback("ValueError: no room") + FILLER)["root_error"]["line"] == 6004


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_large_stored_result_is_read_whole(encoding):
    stored = triage(example("trtllm-page-size"))
    sources = reader().upload(
        "saved.json", io.BytesIO(json.dumps({**stored, "padding": "x" * 2_000_000}, indent=1).encode(encoding))
    )
    assert diagnose_sources(sources, None).to_dict() == stored


def test_an_ipython_traceback_keeps_its_frames():
    frame = "File /x/site-packages/vllm/a.py:5, in f()\n----> 5 g()\n" + "      6 more()\n" * 12 + "\n"
    assert len(streamed(FILLER + frame * 3 + "ValueError: no room\n" + FILLER)["root_error"]["frames"]) == 3
