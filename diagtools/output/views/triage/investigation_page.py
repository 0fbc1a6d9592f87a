"""An investigation: each step with its finding, and the conclusion."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.engines.versions import SHORT_HASH
from diagtools.output.views.leads import fixes_section, leads_page
from diagtools.output.views.render.blocks import Block, Folded, Heading, Table
from diagtools.output.views.replay import replay_changes, replay_commits, replay_page, replay_words
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.triage import triage_page, verdict_words
from diagtools.output.views.triage.first_screen import opening
from diagtools.output.views.triage.triage_details import details
from diagtools.output.views.words import capitalised, counted
from diagtools.tasks.investigate.investigation import Investigation, Step, StepName
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.requests.answer_differences import in_words
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, listing

_LABELS: Mapping[StepName, str] = {
    "rules": "Rules",
    "index": "Index",
    "reported": "Reported",
    "newest": "Newest",
    "fix": "Fix",
    "workarounds": "Workaround",
    "cause": "Cause",
    "pull-request": "Open PR",
}
part = triage_page.part


def page(found: Investigation) -> list[Block]:
    """Return the conclusion with its evidence, the steps, and then the runs, the leads and the details."""
    rows = [[_LABELS[step.name], " ".join(finding(found, step)), f"{step.seconds:.0f} s"] for step in found.steps]
    return [
        *opening(found, found.leads, found.replay),
        Folded("The steps", [Table(["Step", "Finding", "Time"], rows)]),
        *below_the_opening(found, found.leads, found.replay),
    ]


def below_the_opening(diagnosis: Diagnosis, leads: Leads | None, replay: Replay | None) -> list[Block]:
    """Return the runs, the other findings, the leads and the details of any triage."""
    blocks: list[Block] = []
    if replay:
        blocks += [Heading(replay.kind().title), *replay_page.proof(replay)]
    blocks += triage_page.asides(diagnosis)
    if leads:
        blocks += [Heading(leads.kind().title), *leads_page.part(leads, "candidates")]
    return [*blocks, *details(diagnosis)]


def text(found: Investigation, terminal: Terminal) -> str:
    """Return all that `triage --investigate` prints."""
    return "\n".join([*(step_text(found, step, terminal) for step in found.steps), ending(found, terminal)])


def step_text(found: Investigation, step: Step, terminal: Terminal) -> str:
    """Return what is printed as a step ends."""
    if step.name == "rules":
        return f"{terminal.diagnosis(found, goes_on=True)}\n"
    return terminal.field(_LABELS[step.name], finding(found, step))


def ending(found: Investigation, terminal: Terminal) -> str:
    """Return what is printed after the last step."""
    notes = [*found.replay.assumed, *found.replay.notes] if found.replay else []
    fields = [terminal.field("Note", notes), terminal.field("Owners", leads_page.owner_sentences(found.leads))]
    return "\n".join([*filter(None, fields), "", terminal.conclusion(found, found.conclusion)])


def finding(found: Investigation, step: Step) -> list[str]:
    """Return the sentences on what a step found."""
    if step.name == "rules":
        return [" ".join(verdict_words.verdict(found))]
    if step.name == "index" and found.leads:
        return _of_the_index(found.leads)
    said = _of_the_runs(found.replay, step) if found.replay and (step.runs or not step.why_not) else []
    if not step.why_not:
        return said
    if step.runs:
        return [*said, f"The rest was not run. {step.why_not}"]
    if step.number:
        return [f"#{step.number} was not run. {step.why_not}"]
    return [f"Not run. {step.why_not}"]


def _of_the_index(leads: Leads) -> list[str]:
    said = [f"{block.label} {block.text}" for block in leads_page.other_release(leads)]
    if fix := leads.strong_fix:
        said.append(f"Probably fixed by {fixes_section.candidate(fix)}")
    linked = [fixes_section.candidate(pull) for pull in leads.open if pull.strength == "strong"]
    alike = [f"Perhaps {fixes_section.candidate(pull)}" for pull in leads.open if pull.has_a_reason]
    said += (linked or alike)[:3]
    if twin := leads.earlier_twin:
        said.append(f"{fixes_section.same_as(twin)}, {fixes_section.title_of(twin)}")
    if leads.searched and not said:
        said.append("No fix, open pull request or duplicate stands out.")
    return [*said, *fixes_section.not_searched(leads)]


def _of_the_runs(replay: Replay, step: Step) -> list[str]:
    runs = [replay.runs[place] for place in step.runs]
    if step.name in ("reported", "newest"):
        changed = [in_words(one) for one in replay.differences[:2] if one.runs[-1] in step.runs]
        return [*(_run(replay, run) for run in runs), *changed]
    if step.name == "cause":
        return replay_commits.in_brief(replay, "cause")
    if step.name == "pull-request":
        changes = (change for change in replay.changes if change.number == step.number)
        return [f"{capitalised(replay_changes.verdict_on(replay, one))}. {one.reason}" for one in changes]
    if step.name == "workarounds":
        return [_workarounds(replay)]
    fixed = what_ran.fixed_run(replay)
    first = [f"It first {replay_words.works(replay)} on {replay_words.releases([fixed])}."] if fixed else []
    return [*first, *replay_commits.in_brief(replay, "fix"), _workarounds(replay)]


def _run(replay: Replay, run: Run) -> str:
    at = f" at {code(run.commit[:SHORT_HASH])}" if run.commit and run.revision == what_ran.MAIN else ""
    error = f" {code(run.error.text, 160)}" if run.error and run.outcome == "other-error" else ""
    return f"{replay_words.releases([run])}{at}: {replay_words.outcome(replay, run)}.{error} {run.why or ''}".strip()


def _workarounds(replay: Replay) -> str:
    if working := what_ran.workaround_runs(replay):
        return f"It {replay_words.works(replay)} {listing(map(replay_words.change, working), 'or')}."
    tried = sum(bool(run.change) and run.outcome != "not-run" for run in replay.runs)
    return f"No workaround was found, in {counted(tried, 'run')}."
