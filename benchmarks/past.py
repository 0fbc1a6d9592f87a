"""SGLang's repository and tracker as they were on one morning."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from diagtools.engines.sglang import SGLANG
from diagtools.ingest.read.issue_json import time_of
from diagtools.tasks.index.update_index import update_index
from diagtools.upstream.cache import cache_folder
from diagtools.upstream.release_list import released_versions, remember_releases
from diagtools.upstream.revisions.git_folder import git
from diagtools.upstream.small_files import keep

Item = dict[str, Any]


class Past:
    """The project as it was on one morning: a git folder that borrows the clone's objects, and its index."""

    def __init__(self, items: list[Item], clone: Path, scratch: Path) -> None:
        self._items, self._clone, self._scratch, self._last = items, clone, scratch, ""
        self.folder = scratch / "past.git"
        git(scratch, "init", "--quiet", "--bare", "--initial-branch=main", self.folder.name)
        objects = git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects")
        (self.folder / "objects/info/alternates").write_text(objects, encoding="utf-8")
        listed = git(
            clone, "for-each-ref", "--format=%(refname:strip=2) %(objectname) %(creatordate:unix)", "refs/tags/v*"
        )
        self._tags = [line.split() for line in listed.splitlines()]
        self._releases = released_versions(SGLANG.package)

    def move_to(self, morning: str) -> None:
        """Add what came since the last morning, and update the index."""
        tags = {name: sha for name, sha, made in self._tags if int(made) <= (time_of(morning) or 0)}
        main = git(self._clone, "rev-list", "-1", "--first-parent", f"--before={morning}", "main").strip()
        references = {"heads/main": main} | {f"tags/{name}": sha for name, sha in tags.items()}
        updates = "".join(f"update refs/{name} {sha}\n" for name, sha in references.items())
        git(self.folder, "update-ref", "--stdin", given=updates)

        export = self._scratch / "new.jsonl"
        lines = (f"{json.dumps(as_on(morning, item))}\n" for item in self._items if self._changed(item, morning))
        export.write_text("".join(lines), encoding="utf-8")
        update_index(SGLANG, self.folder, export, progress=False)

        # A search trusts a list of releases that was written just now.
        releases = [release for release in self._releases if f"v{release}" in tags]
        remember_releases(SGLANG.package, releases)
        dated = json.dumps([time.time(), dict.fromkeys(map(str, releases))])  # their tags give the times
        keep(cache_folder() / "index" / f"{SGLANG.package}.times", dated.encode())
        if released_versions(SGLANG.package) != releases:
            raise SystemExit(f"on {morning}, a search would see later releases")
        self._last = morning

    def _changed(self, item: Item, morning: str) -> bool:
        return any(self._last < stamp <= morning for stamp in (item["created_at"], item.get("closed_at") or ""))


def as_on(morning: str, item: Item) -> Item:
    """Return an issue or a pull request in the state that it had then. Its text is still the last edit's."""
    if item.get("closed_at") and item["closed_at"] <= morning:
        return item | {"updated_at": morning}
    not_merged = {"pull_request": {"merged_at": None}} if "pull_request" in item else {}
    return item | {"updated_at": morning, "state": "open", "closed_at": None} | not_merged
