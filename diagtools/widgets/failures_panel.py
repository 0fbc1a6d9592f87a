"""Run some or all of the known failures."""

from __future__ import annotations

from typing import Any

import ipywidgets

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.output.export.write_result import write_triage
from diagtools.output.views import reproduction_page
from diagtools.output.views.blocks import Folded, Paragraph
from diagtools.output.views.reproduction_overview import overview
from diagtools.tasks.reproduce.reproduction import Reproduction, recorded_reproduction
from diagtools.util.errors import InputError
from diagtools.util.text import code
from diagtools.widgets.background_command import Task
from diagtools.widgets.controls import PythonBox, Status, button, free_name, row, show_controls
from diagtools.widgets.stage import Stage

_PLACES = {"Here, on the CPU": [], "On the GPU": ["--gpu"], "Against the installed build": ["--installed"]}


class Panel:
    """A list of the known failures that have a reproducer, with buttons to run them and share the results."""

    def __init__(self) -> None:
        self._status = status = Status()
        self._task = Task(status)
        self._results: list[Reproduction] = []
        self.chosen = {
            failure.id: ipywidgets.Checkbox(
                bool(failure.scenario),
                description=f"{failure.id}{'' if failure.scenario else ' (GPU only)'}: {failure.title}",
                indent=False,
                layout={"width": "auto", "flex": "none"},
            )
            for failure in all_failures()
            if failure.modes
        }
        self.search = ipywidgets.Text(placeholder="Filter by id or title", layout={"width": "20em"})
        self._count = ipywidgets.Label()
        for control in (self.search, *self.chosen.values()):
            control.observe(lambda _: self._filter(), "value")
        self._filter()
        self.place = ipywidgets.ToggleButtons(options=list(_PLACES), style={"button_width": "auto"})
        self.python = PythonBox()
        self.run = button("Run", "play", status.guarded(self._run), main=True)
        self.share = button("Make the notebook", "share", status.guarded(self._make_notebook))
        self._task.starters = [self.run, self.share]

    def open(self) -> None:
        """Display the controls, with the recordings below them until something is run."""
        toggle = button("All or none", "check-square", self._toggle)
        boxes = ipywidgets.VBox(list(self.chosen.values()), layout={"max_height": "19em", "overflow": "hidden auto"})
        actions = row(self.run, self.share, self._task.widget)
        choice = row(self.search, toggle, self._count)
        show_controls(choice, boxes, row(self.place, self.python.text), actions, self._status.widget)
        self._stage = Stage(3)
        recorded = [result for name in self.chosen if (result := recorded_reproduction(name))]
        self._stage.show([Paragraph("Until you press Run, these are our recordings from a GPU."), *overview(recorded)])

    def _listed(self) -> dict[str, Any]:
        """Return the checkboxes that match the filter. Only these are toggled and run, so nothing runs unseen."""
        words = self.search.value.lower().split()
        return {name: box for name, box in self.chosen.items() if all(w in box.description.lower() for w in words)}

    def _filter(self) -> None:
        listed = self._listed()
        for name, box in self.chosen.items():
            box.layout.display = None if name in listed else "none"
        self._count.value = f"{sum(box.value for box in listed.values())} of {len(self.chosen)} will run"

    def _toggle(self) -> None:
        wanted = not all(box.value for box in self._listed().values())
        for box in self._listed().values():
            box.value = wanted

    def _run(self) -> None:
        def show(documents: list[Any]) -> None:
            self._results = list(map(Reproduction.from_dict, documents))
            details = [
                Folded(f"{code(result.id)} in full", reproduction_page.in_words(result)) for result in self._results
            ]
            self._stage.show([*overview(self._results), *details])
            self._status.say("Done.")

        ids = [name for name, box in self._listed().items() if box.value]
        if not ids:
            raise InputError("pick at least one failure")
        self._task.run(["reproduce", *ids, *_PLACES[self.place.value], *self.python.flags], show, runs=2 * len(ids))

    def _make_notebook(self) -> None:
        def write() -> None:
            self._status.say("Executing the notebook…")
            write_triage(path, None, None, self._results, redacted=True)
            self._status.say(f"Wrote {code(path)}, beside this notebook.")

        if not self._results:
            raise InputError("press Run first")
        path = free_name("failures", ".ipynb")
        self._task.call(write)
