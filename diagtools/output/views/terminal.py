"""The one-screen summaries."""

from __future__ import annotations

import dataclasses
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from diagtools.analysis.matching.failure import Finding
from diagtools.facts.crash_site import crash_site
from diagtools.facts.launch import change_in_words
from diagtools.facts.report import Report
from diagtools.output.views.machine import machine_words
from diagtools.output.views.render.blocks import Block, Heading, Items, Links, Paragraph, Table
from diagtools.output.views.reproduce import run_words
from diagtools.output.views.triage import clue_text, conclusion_text, decision_section, verdict_words
from diagtools.output.views.words import plain
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, printable, spans

Fields = list[tuple[str, Sequence[str]]]  # each label with its sentences
_LABEL_WIDTH = 11
_DETAILS_SHOWN = 2
_SETTINGS_SHOWN = 6
_LONGEST_WHOLE_WORD = 30
# The start of a command, a flag or a variable: `pip install x`, `--enforce-eager`, `NCCL_DEBUG=INFO`.
_COMMAND = re.compile(r"--|diagtools |vllm |pip |python |dmesg |nvidia-smi |py-spy |df |[A-Z_0-9]+=")
_KEEP_TOGETHER = "\ue000"  # replaces a space at which the line must not break


@dataclass(frozen=True)
class Terminal:
    """Formats results as text for a terminal of this width, with or without colour."""

    width: int = 100
    colour: bool = False

    def diagnosis(self, diagnosis: Diagnosis, *, goes_on: bool = False) -> str:
        """Return the one-screen summary of a diagnosis. With `goes_on`, what to do and to ask will come later."""
        report = diagnosis.report
        known = diagnosis.main_finding
        is_explained = bool(diagnosis.explanation)
        fields: Fields = [
            ("Error", _error(report, with_site=bool(known))),
            ("Where", [] if known else clue_text.where(diagnosis)),
            ("Stall", clue_text.stall(diagnosis)),
            ("Evidence", _evidence(known) if known else []),
            ("Cause", [known.cause, *known.details[:_DETAILS_SHOWN]] if known else []),
            ("Machine", [machine_words.machine(report)]),
            ("Changed", [] if is_explained else [clue_text.changed(diagnosis, _SETTINGS_SHOWN)]),
            ("Regression", [] if is_explained else clue_text.regression(diagnosis)),
            ("Suspects", clue_text.suspects(diagnosis)),
            ("Decisions", [" ".join(decision_section.in_brief(diagnosis.decisions))]),
            ("Version", [known.about_the_version] if known else []),
            *([] if goes_on else _to_do(diagnosis, diagnosis.conclusion)),
            ("Warning", known.cautions if known else []),
        ]
        for other in diagnosis.findings:
            if other is not known:
                aside = f"{other.id}: {verdict_words.aside(diagnosis, other)}"
                fields.append((other.confidence.capitalize(), [aside, *other.cautions]))
        fields += [("Note", diagnosis.warnings), ("Upstream", known.links[:1] if known else [])]
        return self.summary(*verdict_words.verdict(diagnosis), fields)

    def conclusion(self, diagnosis: Diagnosis, conclusion: Conclusion) -> str:
        """Return what a search or a replay comes to, and what to do about it."""
        lines = [*map(self._bold, self._wrapped(f"Conclusion: {conclusion_text.headline(conclusion)}"))]
        lines += self._wrapped(conclusion_text.grounds(conclusion))
        for label, named in (("See", conclusion.change), ("Cause", conclusion.cause)):
            if named:
                lines += self._field(label, [code(named.title), named.url] if named.title else [named.url])
        lines += self._field("Works", map(change_in_words, conclusion.values_of("change")))
        for label, sentences in _to_do(diagnosis, conclusion):
            lines += self._field(label, sentences)
        return "\n".join(lines)

    def field(self, label: str, sentences: Iterable[str]) -> str:
        """Return sentences beside their label, or "" if there is none."""
        return "\n".join(self._field(label, sentences))

    def summary(self, label: str, sentence: str, fields: Fields) -> str:
        """Return a verdict in bold, its sentence, and then each field that has sentences, beside its name."""
        lines = [*map(self._bold, self._wrapped(label)), *self._wrapped(sentence), ""]
        for name, sentences in fields:
            lines += self._field(name, sentences)
        return "\n".join(lines).rstrip()

    def reproduction(self, result: Reproduction, *, brief: bool = False) -> str:
        """Return the verdict and the runs of a reproduction. `brief` leaves out the times and the stand-ins."""
        now, recorded = run_words.now_and_recorded(result)
        lines = [
            self._bold(f"{result.id}: {run_words.reproduction_verdict(result)[0]}"),
            *(f"  {line}" for line in self._wrapped(run_words.scope_of(result), 2)),
            *self._runs(result.id, now, brief),
        ]
        if recorded:
            shows = run_words.what_it_shows(dataclasses.replace(result, runs=recorded))
            lines += [
                f"  Saved result of an earlier GPU run, in which {shows}:",
                *self._runs(result.id, recorded, brief),
            ]
        return "\n".join(lines)

    def _runs(self, failure_id: str, runs: Sequence[Run], brief: bool) -> list[str]:
        if len({run.reason for run in runs}) == 1 and not any(run.packages or run.evidence for run in runs):
            return self._field("  not-run", [run.summary for run in runs[:1]])
        lines = []
        for run in runs:
            timing = "" if brief or run.seconds is None else f" [{run_words.duration(run)}]"
            sentences = [f"{run_words.packages(run)}, {run_words.outcome(run)}: {run.summary}{timing}"]
            if run.error and not (brief and run.saw):
                sentences.append(code(run.error.in_brief, 180))
            lines += self._field(f"  {run.path}", sentences)
        if (ran_on := run_words.ran_on(runs)) and brief:
            command, where = f"diagtools reproduce {failure_id}", "released code on the CPU"
            if "GPU" in ran_on:
                command, where = f"{command} --gpu", ran_on
            lines += self._field("  ran", [f"{where}; `{command}` names what was simulated"])
        elif ran_on:
            named = [f"- {text}" for text in run_words.stand_ins(runs)]
            lines += self._field("  ran", [ran_on]) + self._field("  fakes", named)
        return lines

    def blocks(self, blocks: Iterable[Block]) -> str:
        """Return blocks as wrapped text. Folds, pictures, listings and verbatim text are left out."""
        return "\n".join(line for block in blocks for line in self._block(block)).strip("\n")

    def _block(self, block: Block) -> list[str]:
        match block:
            case Heading(text):
                return ["", self._bold(plain(text))]
            case Paragraph(text, label):
                lines = self._wrapped(f"{label} {text}".strip())
                return [lines[0].replace(plain(label), self._bold(plain(label)), 1), *lines[1:]] if label else lines
            case Items(items):
                wrapped = (self._wrapped(item, 2) for item in items)
                return [f"{' ' if i else '-'} {line}" for lines in wrapped for i, line in enumerate(lines)]
            case Table(header, rows):
                return self._table([header, *rows])
            case Links():
                return [f"Upstream: {url}" for url in block.addresses[:1]]
        return []

    def _table(self, rows: Sequence[Sequence[str]]) -> list[str]:
        cells = [[plain(printable(cell)) for cell in row] for row in rows]
        widths = [max(1, *map(len, column)) for column in zip(*cells, strict=True)]
        longest = [max(map(len, " ".join(column).split()), default=1) for column in zip(*cells, strict=True)]
        while sum(widths) + 2 * len(widths) > self.width:
            narrowable = [i for i, width in enumerate(widths) if width > min(longest[i], _LONGEST_WHOLE_WORD)]
            if not narrowable:
                break
            widths[max(narrowable, key=widths.__getitem__)] -= 1
        lines = []
        for row in cells:
            wrapped = [
                textwrap.wrap(cell, width, break_on_hyphens=False) for cell, width in zip(row, widths, strict=True)
            ]
            for pieces in zip_longest(*wrapped, fillvalue=""):
                lines.append(
                    "".join(f"  {piece:{width}}" for piece, width in zip(pieces, widths, strict=True)).rstrip()
                )
        return lines

    def _bold(self, text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if self.colour else text

    def _wrapped(self, sentence: str, indent: int = 0) -> list[str]:
        room = max(self.width - indent, 30)
        # A command stays on one line where it fits, so that it can be copied.
        pieces = []
        for text, is_code in spans(printable(sentence)):
            is_short_command = is_code and _COMMAND.match(text) and len(text) < room - 3
            pieces.append(f"`{text}`".replace(" ", _KEEP_TOGETHER) if is_short_command else text)
        lines = []
        for wrapped in textwrap.wrap("".join(pieces), room, break_long_words=False, break_on_hyphens=False):
            line = wrapped.replace(_KEEP_TOGETHER, " ")
            if "://" in line:
                lines.append(line)  # a link must stay whole to be opened
            else:
                # This breaks only a word that is longer than a line, such as a compiler's path.
                lines += [line[start : start + room] for start in range(0, len(line), room)]
        return lines

    def _field(self, label: str, sentences: Iterable[str]) -> list[str]:
        lines = [line for sentence in sentences for line in self._wrapped(sentence, _LABEL_WIDTH)]
        labels = [self._bold(label.ljust(_LABEL_WIDTH)), *[" " * _LABEL_WIDTH] * len(lines)]
        return [prefix + line for prefix, line in zip(labels, lines, strict=False)]


def _to_do(diagnosis: Diagnosis, conclusion: Conclusion) -> Fields:
    steps = verdict_words.next_steps(diagnosis, conclusion, conclusion_text.BY_COMMAND)
    return [("Next step", steps), ("Ask", conclusion.values_of("send"))]


def _error(report: Report, *, with_site: bool) -> list[str]:
    error = report.located_error or next((error for error in report.errors if error.role == "follow-on"), None)
    if error is None:
        return []
    site = crash_site(report)
    where = f"at {code(error.place)}"
    if site and with_site:
        name = site.file.rpartition("/")[2] if site.function == "<module>" else site.function
        where += f", under {code(name)}"
    elif error.raising_line and with_site:
        where += f", in the line {code(error.raising_line, 60)}"
    why = [code(error.telling_line, 260)] if error.telling_line else []
    return [code(error.headline, 260), *why, where]


def _evidence(finding: Finding) -> list[str]:
    lines = [
        f"{code(quote.text, 160)} (line {quote.place.line})" for quote in finding.evidence if quote.signature != "error"
    ]
    held = [f"{c.question} (inferred)" if c.origin == "inferred" else c.question for c in finding.conditions if c.holds]
    failed = [c.question for c in finding.conditions if c.holds is False]
    unknown = [c.question for c in finding.conditions if c.holds is None]
    for label, questions in (("Holds", held), ("Does not hold", failed), ("Not known", unknown)):
        if questions:
            lines.append(f"{label}: {'; '.join(questions)}.")
    return lines
