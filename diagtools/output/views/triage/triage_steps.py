"""The steps of a triage in words, for a timeline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from diagtools.output.views.reproduce import run_words
from diagtools.output.views.triage import investigation_page, triage_findings, verdict_words
from diagtools.tasks.investigate.investigation import Investigation, Step
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code

TITLES: Mapping[str, str] = {
    "rules": "Known failures",
    "index": "Fixes and duplicates",
    "reported": "The reporter's revision",
    "newest": "Main and the newest release",
    "fix": "The fix",
    "workarounds": "A workaround",
    "cause": "The cause",
    "pull-request": "Open pull requests",
    "reproducer": "The known failure's reproducer",
}


class Found(NamedTuple):
    """What became of one step."""

    state: Literal["done", "not-run", "waiting"]
    sentences: list[str]
    seconds: float = 0


def of_the_rules(diagnosis: Diagnosis) -> Found:
    """Return the rules' verdict in a few words."""
    return Found("done", [verdict_words.verdict(diagnosis)[0] if diagnosis.findings else "None fits."])


def of_the_steps(
    diagnosis: Diagnosis, steps: Sequence[Step], leads: Leads | None, replay: Replay | None
) -> Iterator[tuple[str, Found]]:
    """Yield each kind of step after the rules, with its findings. Several pull requests are one."""
    found = Investigation(diagnosis.report, leads=leads and triage_findings.without_advice(leads), replay=replay)
    for name in dict.fromkeys(step.name for step in steps if step.name != "rules"):
        alike = [step for step in steps if step.name == name]
        sentences = [sentence for step in alike for sentence in investigation_page.finding(found, step)]
        if name == "index" and leads:
            sentences += triage_findings.advice(leads)
        state: Literal["done", "not-run"] = "not-run" if all(step.why_not for step in alike) else "done"
        yield name, Found(state, sentences, sum(step.seconds for step in alike))


def of_the_reproducers(results: Sequence[Reproduction]) -> Found:
    """Return a sentence on each reproducer."""
    return Found("done", [f"For {code(result.id)}, {run_words.reproduction_verdict(result)[1]}." for result in results])
