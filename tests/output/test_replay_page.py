import io
import json
import re

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text
from replays import (
    CHOSEN,
    FALLBACK,
    MESSAGE,
    NULL,
    OURS,
    SITE,
    STACK,
    fixed,
    in_a_kernel,
    null_multicast,
    replay,
    run,
    site_call,
    too_large,
)
from support import figures_in

import diagtools
from diagtools.facts.redact import Redactor
from diagtools.output.export.static_page import render_results
from diagtools.output.views.render.markdown import to_markdown
from diagtools.output.views.triage import evidence
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.replay.replay import (
    Exchange,
    KernelCall,
    LogAgreement,
    LogDifference,
    RaisedError,
    Run,
    SimulatedMachine,
)

FIX = {"verdict": "reproduced-and-fixed", "fixed_in": {"vllm": "0.29.0"}}


def printed(result):
    return " ".join(str(result).split())


def markdown(result):
    return render_results(".md", [result])


def later(outcome, release, **fields):
    return run(outcome, release, purpose="release", **fields)


@pytest.fixture
def drawn(monkeypatch):
    """A function from a replay to the strings in each of its figures."""
    figures, save = [], Figure.savefig

    def save_and_read(figure, file, **options):
        save(figure, file, **options)
        figures.append([" ".join(text.get_text().split()) for text in figure.findobj(Text) if text.get_text()])

    monkeypatch.setattr(Figure, "savefig", save_and_read)

    def strings(result):
        figures.clear()
        render_results(".html", [result])
        return figures

    return strings


@pytest.mark.parametrize(
    ("result", "first_line"),
    [
        (fixed(), "Reproduced on vLLM 0.26.0; first starts on 0.29.0; workaround: without `--moe-backend`."),
        (too_large(), "Reproduced on SGLang 0.5.9; the weights do not fit the card; first starts on 0.5.10."),
        (
            replay(run("same-error"), later("same-error", "0.35.0"), verdict="reproduced"),
            "Reproduced on vLLM 0.26.0; still fails on 0.35.0.",
        ),
        (
            replay(run("same-error"), later("simulation-stopped", "0.35.0"), verdict="reproduced"),
            "Reproduced on vLLM 0.26.0.",
        ),
        (
            replay(run("started", "0.11.0"), run("same-error", "0.11.1"), verdict="reproduced"),
            "Reproduced on vLLM 0.11.1.",
        ),
        (replay(run("started"), verdict="not-reproduced"), "Not reproduced on vLLM 0.26.0."),
        (replay(run("started"), verdict="incomplete"), "Inconclusive on vLLM 0.26.0."),
        (replay(run("simulation-stopped")), "Inconclusive on vLLM 0.26.0."),
        (replay(run("started")), "Starts in simulation on vLLM 0.26.0."),
        (replay(run("other-error")), "Fails to start on vLLM 0.26.0."),
        (replay(run("started", weights_gib=(440.0,))), "The weights do not fit the card on vLLM 0.26.0."),
        (replay(Run({}, "not-run", why="No model."), verdict="incomplete", machine=None), "Not replayed."),
        (in_a_kernel(), "Reaches the report's kernel on vLLM 0.11.0 and 0.11.1."),
        (null_multicast(), "Passes a null pointer on vLLM 0.26.0."),
        (
            replay(run("started", "0.25.1"), run("started", null_pointers=(NULL,))),
            "Passes a null pointer on vLLM 0.26.0.",
        ),
        (replay(run("other-error", null_pointers=(NULL,))), "Fails to start on vLLM 0.26.0; passes a null pointer."),
        (replay(run("hung")), "Hangs in simulation on vLLM 0.26.0."),
        (replay(run("started", passed_over=(OURS,))), "Inconclusive on vLLM 0.26.0; 1 error passed over."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_first_line_is_the_answer(result, first_line):
    assert str(result).splitlines()[0] == first_line
    assert markdown(result).splitlines()[2].replace("`", "").startswith(f"**{first_line.replace('`', '')}**")
    assert diagtools.load(json.loads(json.dumps(result.to_dict()))) == result == Redactor().data(result)


def test_a_page_has_the_error_the_choices_and_the_limits_in_order():
    text = markdown(fixed())
    marks = (SITE, MESSAGE, "### The runs", "`TRITON` (may differ on a real machine)", "What it rejected (1)")
    marks += ("### Memory", "**Assumed.**", "`--worker-cls` was not passed", "<summary>Simulated parts (2)")
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places)
    assert "| attention | `FLASH_ATTN` | `FLASH_ATTN` |" in text and "says nothing of kernels" in text
    assert len(str(fixed()).splitlines()) <= 28


def test_an_error_of_the_simulation_is_never_the_engines():
    result = replay(run("simulation-stopped"), verdict="incomplete")
    for text in (printed(result), markdown(result)):
        assert "A stand-in for DeepGEMM returned nothing. The error may be of our making" in text
        assert "The engine's error" not in text and "engine raised" not in text
    assert "**The engine's error.**" in markdown(replay(run("other-error")))


def test_an_incomplete_replay_never_looks_healthy(drawn):
    result = replay(run("started", "0.11.0"), run("started", "0.11.1"), verdict="incomplete")
    assert "neither confirms the reported error nor rules it out" in printed(result)
    everything = [printed(result), markdown(result), *(text for figure in drawn(result) for text in figure)]
    assert not re.search("(?i)starts in|healthy", " ".join(everything))


def test_a_release_with_no_answer_leaves_the_fix_in_doubt():
    runs = [run("same-error"), later("started", "0.29.0"), later("simulation-stopped", "0.27.0")]
    assert "vLLM 0.27.0 gave no result, so the fix may be earlier" in printed(replay(*runs, **FIX))
    assert "may be earlier" not in printed(replay(*runs, later("same-error", "0.28.0"), **FIX))


def test_a_workaround_whose_weights_do_not_fit_is_not_offered():
    alone = run("started", purpose="workaround", change="without --tensor-parallel-size", weights_gib=(220.0,))
    text = printed(replay(run("same-error"), alone, verdict="reproduced"))
    assert "workaround" not in text and "without `--tensor-parallel-size`: weights do not fit." in text


def test_a_dev_build_shows_the_choices_of_both_releases():
    before = run("started", "0.11.0", chosen={"block_size": 544, "fusion": []})
    after = run("started", "0.11.1", chosen={"block_size": 544, "kernel_block_size": 32, "fusion": ["a", "b"]})
    assert "What differs on 0.11.1: kernel's page 32; fusion a, b." in printed(replay(before, after))
    assert "| kernel's page | not seen | `32` |" in markdown(replay(before, after))


def test_memory_is_told_or_plainly_does_not_fit():
    fits = replay(run("started", weights_gib=(27.6,) * 8, kv_cache_gib=(44.0,) * 8, kv_cache_tokens=981_000))
    assert "27.6 GiB on each of 8 ranks, and the card has 79.6 GiB" in printed(fits)
    assert "44.0 GiB a rank, for 981,000 tokens." in printed(fits) and "upper bound" not in printed(fits)
    assert "At its peak a rank held 78.2 GiB." in printed(in_a_kernel())
    assert "do not fit: they take 64.5 GiB on rank 0, the fullest of 4, and the card has 45.0" in printed(too_large())
    assert "On SGLang 0.5.10 they take at most 17.5 GiB a rank." in printed(too_large())


def test_the_figures_show_stages_releases_in_version_order_and_memory(drawn):
    stages, strip, memory = drawn(too_large())
    assert stages.count("✓") == 2 + 8 and stages.count("✗") == 1
    assert [text for text in strip if text[0].isdigit()] == ["0.5.9", "0.5.10"] and "first that starts" in strip
    assert {"0.5.9, ranks 1-2", "64.5", "23.9", "the card: 45.0 GiB", "weights that do not fit"} <= set(memory)


def test_a_skipped_stage_is_not_drawn_or_told_as_run(drawn):
    result = replay(run("started", skipped={"weights": "The headers were not at hand."}))
    (stages,) = drawn(result)
    assert stages.count("✓") == 7 and "skipped" in stages
    assert "but skipped the weights stage" in printed(result) and "headers were not at hand" in markdown(result)


def test_a_run_that_did_not_happen_has_its_reason_and_no_figure(drawn):
    result = replay(run("not-run"), verdict="incomplete")
    assert str(result) == "Not replayed.\nThe report does not name its model." and drawn(result) == []


def test_only_a_run_with_requests_is_said_to_have_answered_one(drawn):
    assert "answered a probe request with made-up tokens" in printed(replay(run("started")))
    stored = replay(run("started", stage="forward", requests=(), weights_gib=(9.0,), kv_cache_gib=(44.0,)))
    assert "No request was sent." in printed(stored) and "probe" not in printed(stored).lower()
    assert "That is an upper bound" in printed(stored) and "≤ 44.0" in drawn(stored)[1]


def test_what_differs_in_a_kernels_call_comes_before_its_arguments():
    text = printed(in_a_kernel())
    differs = "kv_cache: bfloat16[141795, 2, 2, 544, 256] on 0.11.0; bfloat16[141795, 2, 2, 32, 256] on 0.11.1."
    assert text.index(differs) < text.index("bmm1_scale = 0.0625") and "query:" not in text
    same = replay(run("reached-site"), later("reached-site", "0.27.0"), verdict="incomplete")
    assert "Every run that called it passed the same." in markdown(same) and "What differs" not in markdown(same)


def test_a_long_list_is_cut_and_its_difference_is_still_shown():
    before, after = site_call(lengths=list(range(500))), site_call(lengths=[*range(499), 7], new=1)
    text = printed(replay(run("reached-site", site_call=before), later("reached-site", "0.27.0", site_call=after)))
    assert "lengths[499]: 499 on 0.26.0; 7 on 0.27.0. new: not passed on 0.26.0; 1 on 0.27.0." in text
    assert "[0, 1, 2, 3, 4, 5, … 500 in all]" in text


def test_nothing_fixes_a_crash_in_a_kernel():
    others = later("started", "0.29.0"), run("started", purpose="workaround", change="without --moe-backend")
    result = replay(run("reached-site"), *others, verdict="incomplete", fixed_in={"vllm": "0.29.0"})
    assert not re.search("(?i)reproduced|starts|workaround", printed(result) + markdown(result))


def test_a_start_with_a_null_pointer_is_no_cure():
    changed = run("started", purpose="workaround", change="without --enforce-eager", null_pointers=(NULL,))
    text = printed(replay(run("same-error"), later("started", "0.29.0", null_pointers=(NULL,)), changed, **FIX))
    assert "workaround" not in text and "On vLLM 0.29.0 trtllm_mnnvl_allreduce_fusion was handed a null" in text


def test_a_triage_opens_with_a_kernels_call_or_a_null_pointer_on_the_reporters_gpus():
    def opening(result, **given):
        conclusion = conclude(diagtools.diagnose("vllm serve org/m", given=given), None, result)
        return to_markdown(evidence.from_upstream(conclusion, None, result))

    assert "null `multicast_ptr`" in opening(null_multicast(), gpu="4 x H200 NVL")
    assert opening(null_multicast()) == ""
    assert "| `bfloat16[141795, 2, 2, 544, 256]` | <b>`bfloat16[141795, 2, 2, 32, 256]`</b> |" in opening(in_a_kernel())


@pytest.mark.parametrize("shown", [printed, markdown])
def test_each_observation_is_in_the_terminal_and_on_the_page(shown):
    def plain(result):
        return re.sub("`|</?code>", "", shown(result))

    hung = replay(run("hung", stacks={"Worker_TP0": STACK, "Worker_TP1": STACK}, passed_over=(OURS,)))
    assert "No process did anything" in plain(hung) and "Where Worker_TP0 and Worker_TP1 waited" in plain(hung)
    assert plain(hung).count("in wait_for_ready") == 1 and OURS.message in plain(hung)
    assert f"On 0.27.0: {FALLBACK}" in plain(null_multicast())
    assert "9 of the 11 start-up values" in plain(in_a_kernel())
    assert "is the KV cache's size: 1886993 tokens there, 1417058 tokens here." in plain(in_a_kernel())
    refused = run("other-error", requests=(Exchange("POST", "/generate", "{}", 500, "no room"),))
    assert "POST /generate (our probe) failed with 500" in plain(replay(refused)) and "no room" in plain(
        replay(refused)
    )


def test_many_ranks_keep_the_figure_small(drawn):
    assert "ranks 0-127" in drawn(replay(run("started", weights_gib=(10.0,) * 128)))[1]
    uneven = replay(run("started", weights_gib=tuple(map(float, range(128)))))
    assert imread(io.BytesIO(figures_in(render_results(".html", [uneven]))[1])).shape[0] < 700


def test_a_reports_markup_stays_text_wherever_it_lands():
    bad = "<script>x</script> ``` [a](http://example.com) @ann $\\frac{$ \x1b[2J\u202e\n# | `"
    error = RaisedError(bad, bad, bad, bad)
    fields = {"chosen": {**CHOSEN, "moe": bad, bad: [bad]}, "steered": {"moe": (bad,)}, "rejected": {bad: {bad: bad}}}
    fields |= {"stand_ins": (bad,), "ignored": (bad,), "skipped": {bad: bad}, "why": bad, "weights_gib": (1.0,)}
    call = KernelCall(bad, {bad: [bad, {"shape": bad, "dtype": bad}]}, bad)
    fields |= {"site_call": call, "null_pointers": (call, NULL), "passed_over": (error,), "fallbacks": (bad,)}
    fields |= {"stacks": {bad: bad}, "requests": (Exchange(bad, bad, bad, 500, bad),)}
    fields |= {"log_agreement": LogAgreement(1, (LogDifference(bad, bad, bad),))}
    result = replay(
        run("same-error", bad, bad, error=error, **fields),
        later("other-error", bad, error=error, site_call=site_call()),
        run("started", purpose="workaround", change=bad),
        verdict="reproduced",
        machine=SimulatedMachine(bad, 2, (9, 0), 80.0, nvlink=True, multicast=True),
        command=bad,
        assumed=(bad,),
        notes=(bad, bad),
    )
    rendered = MarkdownIt("commonmark", {"html": True}).enable("table").render(markdown(result))
    for page in (render_results(".html", [result]), rendered):
        assert "<script" not in page and "<a " not in page and "&lt;script&gt;" in page and page.count("<h1>") == 1
    assert not re.search("[\x1b\u202e]", str(result))
