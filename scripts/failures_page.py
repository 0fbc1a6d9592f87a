"""The table of failures in the manual: `python -m scripts.failures_page [--check] docs/failures.md`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from diagtools.analysis.matching.catalogue import bundled_failures, file_of
from diagtools.analysis.matching.failure import Failure
from diagtools.engines.registry import TITLES

_SHOWS = {"release": "an upgrade", "workaround": "a workaround", "demonstration": "the symptom only"}
_PAGE = """\
# Known failures

<!-- Made by `make docs` from the folders in diagtools/failures. Do not edit. -->

There are {count}: {predicted} are predicted, and {reproduced} have a reproducer. `diagtools failures ID` prints the
page that each id links to, and a team can [add its own](own-failures.md).

A predicted failure is named by `check` and `triage` before it happens, where the facts allow. One predicted as a risk
does not fail `check`. Where no release is the fix, the page says what is.

Of the reproducers, {release} show that an upgrade fixes the failure, and {workaround} that a workaround avoids it.
The other {demonstration} are [demonstrations](reproducers.md#what-a-reproducer-shows): we put the fault in ourselves.

| Id | Failure | Fixed in | Predicted | Reproducer | It shows |
|---|---|---|---|---|---|
{rows}
"""


def reference_page() -> str:
    """Return the text of docs/failures.md."""
    failures = bundled_failures()
    return _PAGE.format(
        count=len(failures),
        predicted=sum(failure.predicts for failure in failures),
        reproduced=sum(bool(failure.modes) for failure in failures),
        **{contrast: sum(failure.contrast == contrast for failure in failures) for contrast in _SHOWS},
        rows="\n".join(map(_row, failures)),
    )


def _row(failure: Failure) -> str:
    cells = (
        f"[`{failure.id}`](../diagtools/failures/{file_of(failure, '').name}/README.md)",
        failure.title.replace("|", "\\|"),
        " or ".join(f"{TITLES.get(name, name)} {version}" for name, version in failure.fixed_in.items()),
        ("as a risk" if failure.risk_only else "yes") if failure.predicts else "",
        ", ".join(failure.modes).upper(),
        _SHOWS[failure.contrast] if failure.contrast else "",
    )
    return f"| {' | '.join(cells)} |"


def main(argv: list[str] | None = None) -> int:
    """Write the page, or with `--check` return 1 if it is out of date."""
    parser = argparse.ArgumentParser(description="Write the table of known failures.")
    parser.add_argument("page", type=Path)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is stale")
    arguments = parser.parse_args(argv)
    if not arguments.check:
        arguments.page.write_text(reference_page(), encoding="utf-8")
    elif not arguments.page.is_file() or arguments.page.read_text(encoding="utf-8") != reference_page():
        print(f"{arguments.page} is stale: run `make docs`", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
