"""The page on GitHub of each number that some results name. A number that no result knows is never a link."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from diagtools.engines.registry import REPOSITORIES
from diagtools.facts.opening import Opening
from diagtools.tasks.backlog.backlog import Backlog
from diagtools.tasks.investigate.investigation import Investigation
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay

_Named = tuple[str | None, int | None]  # a project and a number


def pages_of(*results: object) -> Mapping[int, str]:
    """Return each number's address. One that two projects have is left out, since a sentence may mean either."""
    projects: dict[int, set[str]] = {}
    for project, number in (named for result in results for named in _named_in(result)):
        if number and project in REPOSITORIES:
            projects.setdefault(number, set()).add(REPOSITORIES[project])
    # GitHub leads from an issue's address to a pull request of that number.
    return {
        number: f"https://github.com/{repositories.pop()}/issues/{number}"
        for number, repositories in projects.items()
        if len(repositories) == 1
    }


def _named_in(result: object) -> Iterator[_Named]:
    if isinstance(result, Opening):
        yield result.engine, result.number
    elif isinstance(result, Investigation):
        yield from (*_named_in(result.leads), *_named_in(result.replay))
    elif isinstance(result, Leads):
        yield from ((fix.project, fix.number) for fix in (*result.fixes, *result.open, *result.culprits))
        yield from ((issue.project, number) for issue in result.similar for number in (issue.number, *issue.fixed_by))
        yield from ((site.project, change.number) for site in result.sites for change in site.changes)
    elif isinstance(result, Replay):
        yield from ((result.engine, culprit.number) for culprit in (result.fixed_by, result.caused_by) if culprit)
        yield from ((result.engine, step.number) for search in result.searches for step in search.steps)
        yield from ((change.project(result.engine or ""), change.number) for change in result.changes)
    elif isinstance(result, Backlog):
        for row in result.reports:
            named = [row.reference]
            if row.conclusion:
                named += [row.conclusion.change, row.conclusion.cause]
            yield from ((reference.project, reference.number) for reference in named if reference)
