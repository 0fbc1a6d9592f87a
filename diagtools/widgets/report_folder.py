"""Each report's folder beside the notebook: its results, the files that were written, and its own text."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from diagtools.engines.registry import ENGINES
from diagtools.facts.opening import Opening
from diagtools.facts.storage import FORMAT, store_report, to_data
from diagtools.ingest.read.source import Source
from diagtools.output.export.output_path import write_output
from diagtools.output.views.triage import conclusion_text
from diagtools.output.views.words import plain
from diagtools.util.errors import InputError
from diagtools.util.text import printable, shorten
from diagtools.widgets.controls import free_name
from diagtools.widgets.records import Record
from diagtools.widgets.report_box import Taken
from diagtools.widgets.triage_state import Draft, Folder, Triage, from_stored_facts, only_its_facts, triage_of

T = TypeVar("T")
ROOT = "triaged"
_ABOUT, _RESULTS, _PRIVATE = "about.json", "results", "unredacted"
_TAG_OF_A_TITLE = re.compile(r"[# ]*\[[A-Za-z]{3,15}\]:? ")
_MOST_RECENT, _WORDS_IN_A_NAME = 30, 7


class Recent(NamedTuple):
    """A line of the list of recent reports."""

    label: str
    name: str


class ReportFolders:
    """The folders under one root. Whatever cannot be read or written raises InputError."""

    def __init__(self) -> None:
        self.root = Path(ROOT).absolute()
        self._written: dict[Path, object] = {}  # what each file was last made from
        self._recent: list[Recent] = []
        self._listed_for: object = None

    def of_the_issue(self, triage: Triage) -> str | None:
        """Return the name of the folder that this very issue has already, if its number is known."""
        name = _name_of_the_issue(triage.whole.opening)
        return name if name and (self.root / name / _ABOUT).is_file() else None

    def new_for(self, triage: Triage) -> Folder:
        """Return a folder for a report that has none. Without an issue's number, its title or its error names it."""
        diagnosis, error, title = triage.whole, triage.whole.report.root_error, triage.whole.opening.title
        about = diagnosis.main_finding.id if diagnosis.main_finding else error and error.type
        if tag := _TAG_OF_A_TITLE.match(title):  # any other first line may be the start of a log
            about = triage.redactor.text(title[tag.end() :])
        words = re.findall(r"[a-z\d]{1,20}", str(about or "").lower())[:_WORDS_IN_A_NAME]
        stem = "-".join([diagnosis.report.engine or "report", *words])[:70]
        name = _name_of_the_issue(diagnosis.opening) or free_name(self.root / stem, "").name
        return Folder(name, secrets.token_hex(8))

    def with_the_id(self, folder_id: object) -> str | None:
        """Return the name of the folder that a notebook has saved the id of."""
        for about in self._newest_first():
            with contextlib.suppress(InputError):  # another report's damage is told when that one is opened
                if _read(about).get("id") == folder_id:
                    return about.parent.name
        return None

    def recent(self) -> list[Recent]:
        """Return the reports that were worked on last."""
        # There may be thousands of folders. The root's time changes when one comes or goes.
        root_changed = self.root.stat().st_mtime_ns if self.root.is_dir() else None
        our_about = [source for path, source in self._written.items() if path.name == _ABOUT]
        if self._listed_for != (root_changed, our_about):
            self._recent = [_as_recent(about) for about in self._newest_first()[:_MOST_RECENT]]
            self._listed_for = root_changed, our_about
        return self._recent

    def keep(self, triage: Triage, *, with_its_text: bool) -> None:
        """Write what has changed. A result's file is never removed."""
        assert triage.folder
        folder = self.root / triage.folder.name
        # Only the present report's are remembered, since a log can be large.
        self._written = {path: source for path, source in self._written.items() if folder in path.parents}
        self._make(folder / _RESULTS)
        self._make(folder / _PRIVATE)
        for record in triage.records:
            self._update(folder / _RESULTS / f"{record.ran_on.id}.json", record, lambda one: one.document)
        self._update(folder / _PRIVATE / "report.json", (triage.taken, with_its_text), lambda pair: _stored(*pair))
        typed = {
            "facts": dict(triage.typed),
            "name": triage.private_name,
            "model_dir": triage.model_dir,
            "reply": triage.draft._asdict() if triage.draft else None,
        }
        self._update(folder / _PRIVATE / "typed.json", typed, dict)
        about = {
            "id": triage.folder.id,
            "name": triage.name,
            "conclusion": plain(conclusion_text.headline(triage.conclusion)),
            "current": [record.ran_on.id for record in triage.current],
            "facts": store_report(triage.diagnosis.report),
        }
        self._update(folder / _ABOUT, about, dict)

    def open(self, name: str, newer: Taken | None = None) -> Triage:
        """Return a report with all that was found for it. A `newer` text of it takes the place of the kept one."""
        folder = self.root / name
        about = _read(folder / _ABOUT)
        typed = _read_if_there(folder / _PRIVATE / "typed.json")
        records = tuple(Record.from_dict(_read(path)) for path in sorted((folder / _RESULTS).glob("*.json")))
        with _as_damage(folder):
            if newer:
                taken = newer
            elif (text := folder / _PRIVATE / "report.json").exists():
                taken = _taken(_read(text))
            else:  # the triager has deleted the unredacted part
                taken = from_stored_facts(about["facts"], about["name"])
            triage = dataclasses.replace(
                triage_of(taken, typed.get("facts", {})),
                folder=Folder(name, about["id"]),
                model_dir=typed.get("model_dir", ""),
                draft=Draft(**typed["reply"]) if typed.get("reply") else None,
                records=records,
            )
            if newer:
                return triage
            named = dataclasses.replace(triage, name=about["name"], private_name=typed.get("name", about["name"]))
            return named.with_as_current(about["current"])

    @property
    def settings(self) -> dict[str, Any]:
        """What holds for all reports, such as the path of a clone."""
        return _read_if_there(self.root / "settings.json")

    def remember(self, **settings: object) -> None:
        """Change some of the `settings`."""
        self._make(self.root)
        _write(self.root / "settings.json", {**self.settings, **settings})

    def _update(self, path: Path, source: T, document_of: Callable[[T], dict[str, Any]]) -> None:
        if self._written.get(path) != source or not path.exists():
            _write(path, document_of(source))
            self._written[path] = source

    def _make(self, folder: Path) -> None:
        try:
            if not self.root.is_dir():
                self.root.mkdir()
                (self.root / ".gitignore").write_text("*\n", encoding="utf-8")  # the notebook may be in a repository
            folder.mkdir(mode=0o700 if folder.name == _PRIVATE else 0o777, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make {ROOT}/ beside the notebook: {str(error.strerror).lower()}") from error

    def _newest_first(self) -> list[Path]:
        return sorted(self.root.glob(f"*/{_ABOUT}"), key=lambda path: -path.stat().st_mtime_ns)


def _as_recent(about: Path) -> Recent:
    label = name = about.parent.name
    with contextlib.suppress(InputError):  # its damage is told when it is opened
        label = f"{name}: {_read(about).get('conclusion', '')}"
    return Recent(shorten(printable(label), 120), name)


def _name_of_the_issue(opening: Opening) -> str | None:
    engine = next((engine for engine in ENGINES if engine.package == opening.engine), None)
    return f"{engine.name}-{opening.number}" if engine and opening.number else None


def _stored(taken: Taken, with_its_text: bool) -> dict[str, Any]:
    taken = taken if with_its_text else only_its_facts(taken)
    return {**taken._asdict(), "sources": to_data(taken.sources)}


def _taken(kept: dict[str, Any]) -> Taken:
    def source(part: dict[str, Any]) -> Source:
        jumps = {int(position): line for position, line in part["jumps"].items()}
        issue = Opening(**part["issue"]) if part["issue"] else None
        return Source(part["name"], part["text"], jumps, part["post"], tuple(part["notes"]), issue)

    return Taken([source(part) for part in kept["sources"]], kept["how"], kept["is_paste"], kept["in_the_box"])


def _write(path: Path, content: dict[str, Any]) -> None:
    write_output(path, json.dumps({**content, "format": FORMAT}))


def _read_if_there(path: Path) -> dict[str, Any]:
    return _read(path) if path.exists() else {}


def _read(path: Path) -> dict[str, Any]:
    with _as_damage(path):
        document = dict(json.loads(path.read_bytes()))
    if document.get("format") != FORMAT:
        raise InputError(f"a later diagtools wrote {os.path.relpath(path)}: upgrade")
    return document


@contextlib.contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{os.path.relpath(path)} is damaged or missing ({type(error).__name__})") from error
