"""The kind of a report, and the questions that follow from it."""

import pytest

import diagtools

TRACEBACK = 'Traceback (most recent call last):\n  File "/v/site-packages/vllm/a.py", line 1, in f\n'


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("[Bug]: The server hangs at TP 2\n\nNo more to say.", "hang"),
        (f"It hangs, and then crashes\n\n{TRACEBACK}TimeoutError: no answer", "hang"),
        ("A problem\n\nIt does not hang, but the answers are gibberish.", "wrong-output"),
        ("Throughput fell by half\n\nSee the plot.", "slow"),
        (f"The latency benchmark\n\n{TRACEBACK}KeyError: 1", "crash"),
        ("Out of memory with a long prompt\n\nNo log.", "crash"),
        (f"{TRACEBACK}ModuleNotFoundError: No module named 'x'", "install"),
        ("A field is missing in low-latency mode\n\nAfter installing it, the performance page is empty.", "other"),
        ("服务卡住\n\n没有日志", "hang"),
    ],
)
def test_the_kind_is_told_and_outlives_the_text(text, kind):
    document = diagtools.diagnose(text).to_dict()
    assert document["report_kind"] == diagtools.load(document["facts"]).report_kind == kind


@pytest.mark.parametrize(
    ("title", "asked"),
    [("It hangs", ["py-spy"]), ("Garbled output", ["temperature"]), ("It is slow", ["concurrency"]), ("A typo", [])],
)
def test_only_what_bears_on_that_kind_is_asked(title, asked):
    printed = str(diagtools.diagnose(f"{title}\n\nvllm serve org/m"))
    assert [word for word in ("py-spy", "temperature", "concurrency") if word in printed] == asked
