"""A result as one HTML page that loads nothing, or as Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.output.export.install_url import public_source
from diagtools.output.views.number_links import pages_of
from diagtools.output.views.render.blocks import Block, Heading
from diagtools.output.views.render.display import DARK_FIGURE
from diagtools.output.views.render.html import Pages, to_html
from diagtools.output.views.render.markdown import to_comment
from diagtools.output.views.replay import replay_changes
from diagtools.output.views.reproduce import reproduction_page
from diagtools.output.views.result_views import page
from diagtools.output.views.triage.first_screen import opening
from diagtools.output.views.triage.investigation_page import below_the_opening
from diagtools.output.views.triage.reply import reply
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.result import Result
from diagtools.tasks.triage.diagnosis import Diagnosis

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>diagtools</title>
<style>
:root { color-scheme: light dark; --line: #8886; --shade: #8881 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 1rem auto; padding: 0 1rem }
h2 { border-bottom: 1px solid var(--line); margin-top: 2rem }
code { font-size: 90%; overflow-wrap: break-word }
pre { background: var(--shade); padding: .8em; border-radius: 6px }
table { border-collapse: collapse; margin: 1em 0 } th, td { border: 1px solid var(--line); padding: .3em .7em }
img { max-width: 100% } summary { cursor: pointer }
@media (prefers-color-scheme: dark) { img { DARK_FIGURE } }
</style></head><body>
""".replace("DARK_FIGURE", DARK_FIGURE)


def render_document(
    suffix: str,
    diagnosis: Diagnosis | None,
    results: Sequence[Reproduction],
    leads: Leads | None = None,
    replay: Replay | None = None,
) -> str:
    """Return a diagnosis, its leads, replay and reproductions as HTML or Markdown, as `suffix` says.

    In Markdown, a diagnosis becomes the reply to its report.
    """
    if diagnosis and suffix == ".md":
        return _render(suffix, reply(diagnosis, results, public_source(), leads, replay))
    if diagnosis is None:
        return _render(suffix, [Heading(Reproduction.kind().title, 1), *reproduction_page.section(results)])
    return _render(suffix, whole_triage(diagnosis, results, leads, replay), pages_of(leads, replay))


def whole_triage(
    diagnosis: Diagnosis, results: Sequence[Reproduction], leads: Leads | None, replay: Replay | None
) -> list[Block]:
    """Return a triage in the order of its notebook: the verdict, the proof, the leads and the details."""
    blocks = [Heading(diagnosis.kind().title, 1), *opening(diagnosis, leads, replay)]
    if results:
        blocks += [Heading(Reproduction.kind().title), *reproduction_page.section(results, brief=True)]
    return [*blocks, *below_the_opening(diagnosis, leads, replay)]


def render_results(suffix: str, results: Sequence[Result], replay: Replay | None = None) -> str:
    """Return results of one kind, and then any `replay`, as HTML or Markdown, as `suffix` says."""
    if suffix == ".md" and isinstance(results[0], Replay) and results[0].changes:
        return _render(suffix, replay_changes.test_result(results[0]))
    blocks = [Heading(results[0].kind().title, 1), *(block for result in results for block in page(result))]
    if replay:
        blocks += [Heading(replay.kind().title), *page(replay)]
    return _render(suffix, blocks, pages_of(*results, replay))


def _render(suffix: str, blocks: Sequence[Block], pages: Pages = None) -> str:
    return f"{_HEAD}{to_html(blocks, pages)}\n</body></html>\n" if suffix == ".html" else to_comment(blocks)
