"""The reply: a short note to the reporter with the cause or the lead, what to do, the proof, and a few questions."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools._version import __version__
from diagtools.analysis.clues.to_ask import ASK_DUMP_OF, SIGNALS
from diagtools.analysis.matching.failure import Finding
from diagtools.facts.report import LIVE_SECRET
from diagtools.output.views.render.blocks import Block, Folded, Items, Links, Paragraph, Verbatim
from diagtools.output.views.reproduce import run_words
from diagtools.output.views.triage import evidence, reply_details, stall_text, verdict_words
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis

NOT_WORTH_POSTING = "The reply is not worth posting: it has no cause, lead or request that the reporter needs."
_ADVICE_SHOWN, _MOST_QUESTIONS = 3, 3
_HOW_SURE = {
    "confirmed": "Known failure:",
    "likely": "Probably a known failure:",
    "unexpected": "This resembles a known failure, though your version or set-up does not fit it:",
    "at-risk": "Your set-up has a known failure that gives wrong output with no error:",
}


def reply(
    diagnosis: Diagnosis,
    results: Sequence[Reproduction],
    source: str | None,
    leads: Leads | None = None,
    replay: Replay | None = None,
) -> list[Block]:
    """Return the blocks of the reply to a report. `source` is the URL where the reporter can get diagtools.

    It holds only the evidence that the conclusion names. With none and nothing to ask, it is only its details.
    """
    conclusion, known = conclude(diagnosis, leads, replay), diagnosis.main_finding
    advice = conclusion.values_of("advice")
    found = [*evidence.from_upstream(conclusion, leads, replay), *evidence.refusal(conclusion)]
    general: list[Block] = []  # on a known failure that the conclusion has set aside
    if known and "known-failure" in conclusion.evidence:
        found += [*_known_failure(known, advice, is_refuted="on-main" in conclusion.evidence), *_proof(known, results)]
    else:
        if advice:
            found.append(Items(advice))
        general = _known_failure(known, known.advice) if known else []
    found += [*_seen(diagnosis, conclusion), *_questions(conclusion.values_of("send")[:_MOST_QUESTIONS], source)]
    secret = [Paragraph(LIVE_SECRET, "Warning.")] if LIVE_SECRET in diagnosis.report.warnings else []
    details = [*general, *reply_details.details(diagnosis, conclusion, results, leads, replay)]
    details.append(Paragraph(f"Triaged with diagtools {__version__}."))
    return [*secret, *found, Folded("Details", details)]


def _known_failure(known: Finding, advice: Sequence[str], *, is_refuted: bool = False) -> list[Block]:
    if known.confidence == "symptom":
        blocks: list[Block] = [Paragraph(known.cause, f"{known.title}.")]
    else:
        version = "" if is_refuted else known.version_note
        blocks = [Paragraph(f"{known.title}. {known.cause} {version}".strip(), _HOW_SURE[known.confidence])]
    if advice:
        blocks.append(Items(advice[:_ADVICE_SHOWN]))
    if advice[_ADVICE_SHOWN:]:
        blocks.append(Folded("If that does not help", [Items(advice[_ADVICE_SHOWN:])]))
    if known.confidence == "symptom":
        return blocks  # its threads are about other causes, and its cautions are for the triager
    blocks += verdict_words.warnings(known)
    return [*blocks, Links(known.links[:2])] if known.links else blocks


def _proof(known: Finding, results: Sequence[Reproduction]) -> list[Block]:
    """One line on the reproduction of the cause. A demonstration proves nothing about a report."""
    for result in results:
        if result.id == known.id and result.contrast in ("release", "workaround") and run_words.what_it_shows(result):
            now, recorded = run_words.now_and_recorded(result)
            runs = now if result.is_as_expected else recorded
            broken, fixed = run_words.packages(runs[0]), run_words.packages(runs[-1])
            sentence = f"{broken} gave {run_words.what_was_seen(runs[0])}, and {fixed} did not"
            return [Paragraph(f"{sentence} ({run_words.evidence(runs[0])}).", "Reproduced:")]
    return []


def _seen(diagnosis: Diagnosis, conclusion: Conclusion) -> list[Block]:
    """What the reporter may not have read from their own log."""
    stall, signal, said = diagnosis.stall, diagnosis.clues.signal, []
    if stall and "stall" in conclusion.evidence:
        said = [*stall_text.sentences(stall), *stall_text.advice(stall)]
    elif signal and "signal" in conclusion.evidence:
        said = [f"A process died of {signal}: {SIGNALS[signal]}."]
    elif "cause-not-in-log" in conclusion.evidence:
        said = ["The errors in this log follow from an earlier one, which it does not show."]
    return [Paragraph(" ".join(said))] if said else []


def _questions(asked: Sequence[str], source: str | None) -> list[Block]:
    if not asked:
        return []
    intro = Paragraph("To narrow it down, please send or try the following.")
    if not (source and any(question.startswith(ASK_DUMP_OF) for question in asked)):
        return [intro, Items(asked)]
    # Our own dump has more than the engine's, but it can be asked for only where it can be installed from.
    ours = "The output of the command below, where it fails. It leaves your environment alone, and hides secrets."
    asked = [*(question for question in asked if not question.startswith(ASK_DUMP_OF)), ours]
    return [intro, Items(asked), Verbatim(collect_command(source))]


def collect_command(source: str) -> str:
    """Return the shell command that runs `diagtools collect` from the URL `source`."""
    # uvx gives diagtools an environment of its own. The shell finds the reporter's Python before that is on PATH.
    return f"uvx --from '{source}' diagtools collect --python \"$(command -v python3)\""
