"""What a shared triage puts first, and what it folds."""

import itertools

from support import ALL2ALL_ERROR, dump, example, reproduced

import diagtools
from diagtools.output.export.static_page import whole_triage
from diagtools.output.views.render.blocks import Folded, Heading, Picture
from diagtools.output.views.render.html import to_html
from diagtools.output.views.triage.triage_page import page

ALL2ALL = "all2all-prepare-workspace"


def open_pictures(text):
    return [block for block in page(diagtools.diagnose(text)) if isinstance(block, Picture)]


def test_the_verdict_the_advice_and_the_proof_come_before_the_machine():
    diagnosis = diagtools.diagnose(example(ALL2ALL))
    html = to_html(whole_triage(diagnosis, list(reproduced([ALL2ALL]).values()), None, None))
    order = [html.index(text) for text in ("Known failure", "What to do.", "Reproduced and fixed", "s machine")]
    assert order == sorted(order) and html.count("What to do.") == len(diagnosis.findings)  # once for each


def test_charts_that_do_not_bear_on_the_report_are_folded():
    launch = dump("0.26.0") + "vllm serve m -tp 2\n"
    assert open_pictures(launch + "KeyError: 'rope'") == []
    assert len(open_pictures(launch + "RuntimeError: the all-reduce failed")) == 2  # the topology and the trace
    folds = [block for block in page(diagtools.diagnose(launch + "KeyError: 'rope'")) if isinstance(block, Folded)]
    assert any("NVLink" in fold.title for fold in folds)


def test_no_section_is_empty():
    for text in ("It hangs.", ALL2ALL_ERROR, example("engine-hang-watchdog")):
        blocks = [*page(diagtools.diagnose(text)), Heading("the end")]
        levels = [block.level if isinstance(block, Heading) else 9 for block in blocks]
        assert all(later > level for level, later in itertools.pairwise(levels) if level < 9), text
