"""Find where a signature appears in a report."""

from __future__ import annotations

import re
from dataclasses import dataclass

from diagtools.facts.crash_site import sites_of
from diagtools.facts.fact import Quote
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.util.memo import once_each

_HARMLESS_LEVELS = ("DEBUG", "INFO", "WARNING")
_LONGEST_MESSAGE, _MOST_WRAPPED = 6000, 8


@dataclass(frozen=True)
class Sighting:
    """A match of a signature in a report.

    `error` is the error that the signature explains. `quote` is the matching line, unless that is the error's first.
    """

    match: re.Match[str]
    error: Error | None = None
    quote: Quote | None = None

    @property
    def frames(self) -> tuple[Frame, ...]:
        """The error's traceback, the innermost frame last. A line of the log has none."""
        return self.error.frames if self.error else ()

    @property
    def crash_site(self) -> Frame | None:
        """The error's innermost frame in an engine that does more than pass a call on."""
        sites = sites_of(self.error) if self.error else []
        return sites[0] if sites else None

    @property
    def message(self) -> str:
        """The text from the signature's line on, as one line, so that a message that was wrapped is whole again."""
        line = self.match.string
        rest = self.error.text.partition(line)[2] if self.error else ""
        return " ".join((line + rest)[:_LONGEST_MESSAGE].split())


def sight(report: Report, signature: Signature, *, behind: str | None = None) -> Sighting | None:
    """Find the signature in an unhandled error, the root error first, or else in a line of the log.

    `behind` is a pattern for the generic errors that this failure ends in. If the report has one, a matching line
    explains it. If not, a line counts only if it was not logged as harmless and the server did not start after it.
    """
    unhandled, their_text = _unhandled(report)
    if signature.is_hinted_in(their_text):
        for error in unhandled:
            if found := _in_error(report, error, signature):
                root = report.root_error
                if root and error is not root and behind and re.search(behind, root.text):
                    quote = found.quote or Quote(signature.name, error.headline, error.place)
                    return Sighting(found.match, root, quote)
                return found
    if not report.quoted(signature.name):
        return None
    ending = next((error for error in unhandled if behind and re.search(behind, error.text)), None)
    handled = {error.place for error in report.errors if error.role == "handled"}
    for quote in reversed(report.quoted(signature.name)):
        harmless = quote.level in _HARMLESS_LEVELS or quote.survived or quote.place in handled
        if (ending or not harmless) and (match := signature.search(quote.text)):
            return Sighting(match, ending, quote)
    return None


def raised_in(error: Error | None, function: str, line: str | None = None) -> bool | None:
    """Say whether an error's crash site is in this function, at a line of source that contains `line`.

    It is None if the traceback does not show that.
    """
    sites = sites_of(error) if error else []
    if not sites:
        if error and line and line in (error.raising_line or ""):
            return True
        return None
    site = next((frame for frame in sites if frame.function == function), None)
    if site is None or line is None:
        return site is not None
    return line in site.code if site.code else None


@once_each
def _unhandled(report: Report) -> tuple[list[Error], str]:
    errors = [error for error in report.errors if error.role != "handled"]
    return errors, "\n".join(_also_in_one_line(error) for error in errors)


def _also_in_one_line(error: Error) -> str:
    return f"{error.text}\n{' '.join(error.text[:_LONGEST_MESSAGE].split())}" if "\n" in error.text else error.text


def _in_error(report: Report, error: Error, signature: Signature) -> Sighting | None:
    for position, line in enumerate(map(str.strip, error.text.splitlines())):
        if position > 0 and line.endswith("?"):
            continue  # a question that was pasted right under a message is not part of it
        if match := signature.search(line):
            if position == 0:
                return Sighting(match, error)
            own = next((quote for quote in report.quoted(signature.name) if quote.text == line), None)
            return Sighting(match, error, own or Quote(signature.name, line, error.place))
    # A terminal or an editor may have wrapped the message within the signature.
    lines = [line for line in error.text[:_LONGEST_MESSAGE].splitlines()[:_MOST_WRAPPED] if not line.endswith("?")]
    match = signature.search(" ".join(" ".join(lines).split())) if len(lines) > 1 else None
    return Sighting(match, error) if match else None
