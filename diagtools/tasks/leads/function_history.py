"""What became of a function in the later releases."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from packaging.version import Version

from diagtools.tasks.leads.function_diff import diff_of
from diagtools.tasks.leads.functions import Function, Statement, texts_in
from diagtools.tasks.leads.leads import Change, Newest
from diagtools.tasks.leads.line_inputs import inputs_of
from diagtools.tasks.leads.moved_function import Located, anywhere, in_same_file
from diagtools.tasks.leads.project_releases import Shelf
from diagtools.upstream.release_files import Release

_SHORTEST_MESSAGE = 12


class History:
    """A search through the later releases for changes to one function."""

    def __init__(self, shelf: Shelf, start: Located, line: int | None, message: str) -> None:
        self._shelf, self._start, self._latest = shelf, start, start
        self._statement: Statement | None = start.function.statement_at(line)
        self._inputs = inputs_of(start.function, line)
        said = " ".join(message.split())
        own = [text for text in texts_in(start.function.node) if len(text) >= _SHORTEST_MESSAGE and text in said]
        # A bare name in a message, as in a KeyError, is not a message of this function's.
        self._message = max((text for text in own if " " in text), key=len, default=None)

    def trace(self, fits_up_to: Version) -> tuple[tuple[Change, ...], Newest | None]:
        """Return the changes to the function, and its state in the newest release.

        The changes are the first one, the next one if the build may already have the first, and the one that
        changes the crashing line. An earlier change to that line's inputs comes before them. `fits_up_to` is
        the newest release that matches the traceback.
        """
        changes = self._next_change()
        if changes and Version(changes[0].release) <= fits_up_to:
            changes = [dataclasses.replace(changes[0], may_be_in_build=True)]
            if changes[0].file and (fitting := self._find_in(fits_up_to)):
                self._latest = fitting
                changes += self._next_change()
        newest = self._newest()
        is_lost = any(change.touches_line or not change.file for change in changes)
        if changes and not is_lost and newest and not newest.has_line and self._has_line(self._latest.function):
            changes += [dataclasses.replace(one, of="line") for one in self._first_without(self._has_line)]
        if newest and not newest.file and all(change.file for change in changes):
            self._first_without(lambda _: True)  # a move is easier to find between two neighbouring releases
            newest = self._newest()
        unchanged_up_to = changes[0].previous if changes else newest and newest.release
        outside = self._change_of_inputs(Version(unchanged_up_to)) if unchanged_up_to else []
        return (*outside, *changes), newest

    def _change_of_inputs(self, up_to: Version) -> list[Change]:
        """Return the first change to what the crashing line takes from its file, while the function stays the same."""
        self._latest, inputs = self._start, self._inputs
        if inputs is None or (last := self._find_in(up_to)) is None:
            return []
        if (old := inputs.sources_in(self._start.function)) == inputs.sources_in(last.function):
            return []
        version = self._boundary(lambda function: inputs.sources_in(function) == old, up_to) or up_to
        after = self._find_in(version) or last
        if (new := inputs.sources_in(after.function)) == old:  # it has only moved to another file
            return []
        lines = [*(f"-{text}" for text in old if text not in new), *(f"+{text}" for text in new if text not in old)]
        diff = "\n".join(lines)
        change = Change(
            str(version), str(self._latest.version), "inputs", file=after.path, function=after.function.name
        )
        return [dataclasses.replace(change, diff=diff, excerpt=diff)]

    def _next_change(self) -> list[Change]:
        statements = self._latest.function.statements
        return self._first_without(lambda function: function.statements == statements)

    def _find_in(self, version: Version) -> Located | None:
        return self._shelf.ask(functools.partial(anywhere, self._shelf, self._latest), [version]).get(version)

    def _has_line(self, function: Function) -> bool:
        """Return whether the crashing statement occurs as often as at the start: a function may repeat it."""
        return bool(self._statement and function.count(self._statement) >= self._start.function.count(self._statement))

    def _first_without(self, holds: Callable[[Function], bool]) -> list[Change]:
        while version := self._boundary(holds):
            before = self._latest
            answers = self._shelf.ask(functools.partial(anywhere, self._shelf, before), [version])
            if version not in answers:
                continue
            after = answers[version]
            self._latest = after or before
            if after is None or not holds(after.function):
                return [self._change(before, version, after)]
        return []

    def _boundary(self, holds: Callable[[Function], bool], high: Version | None = None) -> Version | None:
        """Return the first release whose file has no such function that passes `holds`, or else `high`.

        `_latest` moves to the release before it. This bisects, so it may miss a change that was later reverted.
        """
        shelf, is_first_round = self._shelf, True
        while gap := shelf.between(self._latest.version, high):
            if is_first_round:  # most functions that crash change soon
                probes, is_first_round = gap[:2], False
            elif high is None:
                probes = gap[-1:]
            else:
                probes = [gap[len(gap) // 3], gap[2 * len(gap) // 3]]
            for version, found in shelf.ask(functools.partial(in_same_file, shelf, self._latest), probes).items():
                if found is None or not holds(found.function):
                    high = version
                    break
                self._latest = found
        return high

    def _change(self, before: Located, version: Version, after: Located | None) -> Change:
        if after is None:
            return Change(str(version), str(before.version))
        wanted = self._statement.meaning if self._statement else None
        crashing = [one for one in before.function.statements if one.meaning == wanted]
        near = [line for one in crashing for line in range(one.first, one.last + 1)] or [before.function.first]
        diff, excerpt = diff_of(before.function, after.function, near)
        return Change(
            str(version),
            str(before.version),
            file=after.path,
            function=after.function.name,
            touches_line=self._has_line(before.function) and not self._has_line(after.function),
            diff=diff,
            excerpt=excerpt,
        )

    def _newest(self) -> Newest | None:
        while later := self._shelf.between(self._start.version, None):
            for newest in self._shelf.ask(self._look_at, later[-1:]).values():
                return newest
        return None

    def _look_at(self, release: Release) -> Newest:
        found = anywhere(self._shelf, self._latest, release)
        module = found.function.module if found else self._shelf.module(release, self._latest.path)
        has_message = None
        if self._message and module:
            has_message = any(self._message in text for text in texts_in(module.tree))
        if found is None:
            return Newest(str(release.version), has_message=has_message or None)
        has_line = self._has_line(found.function) if self._statement else None
        return Newest(str(release.version), found.path, has_line, has_message)
