"""The boxes for facts that a report lacks."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping

import ipywidgets

from diagtools.ingest.parse.given import pairs_of
from diagtools.util.errors import InputError
from diagtools.widgets.controls import WIDE_LABEL, row

OTHERS = "others"
_FIELDS = {
    "vllm": ("vLLM", "0.26.0"),
    "sglang": ("SGLang", "0.5.10"),
    "flashinfer": ("FlashInfer", "0.6.14"),
    "gpu": ("GPUs", "4 x H200"),
    "tp": ("TP size", "2"),
    OTHERS: ("Others", "nodes=2"),
}


class FactsForm:
    """A form. `boxes` are by the keys of `--set`."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        look = {"style": WIDE_LABEL, "layout": {"width": "19.5em"}}
        self.boxes = {
            key: ipywidgets.Text(description=label, placeholder=f"such as {like}", continuous_update=False, **look)
            for key, (label, like) in _FIELDS.items()
        }
        answers = [("as reported", ""), ("present", "present"), ("absent", "absent")]
        self.boxes["multicast"] = ipywidgets.Dropdown(description="Multicast", options=answers, **look)
        self.widget = row(*self.boxes.values())
        self._on_change = on_change
        self._is_filling = False
        for box in self.boxes.values():
            box.observe(self._changed, "value")

    @property
    def typed(self) -> dict[str, str]:
        """What is in each box that is not empty."""
        return {key: box.value.strip() for key, box in self.boxes.items() if box.value.strip()}

    def fill(self, typed: Mapping[str, str]) -> None:
        """Put these values in, and empty the other boxes. `on_change` is not called."""
        self._is_filling = True
        for key, box in self.boxes.items():
            box.value = typed.get(key, "")
        self._is_filling = False

    def _changed(self, _: object) -> None:
        if not self._is_filling:
            self._on_change()


def given_by(typed: Mapping[str, str]) -> dict[str, str]:
    """Return what was typed as facts, or raise InputError if the box “Others” cannot be read."""
    try:
        others = pairs_of(shlex.split(typed.get(OTHERS, "")))
    except ValueError as error:
        raise InputError(str(error)) from error
    return {key: value for key, value in typed.items() if key != OTHERS} | others
