"""Buttons with their progress, Cancel, status and result right beside them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import ipywidgets

from diagtools.util.errors import InputError
from diagtools.widgets.background_command import CancelledError, Job
from diagtools.widgets.controls import Status, View, button, row, show_if


class Step:
    """One thing that a panel does. It runs one job at a time, and other steps can run beside it."""

    def __init__(self, lock: AbstractContextManager[Any], hint: str = "") -> None:
        """`lock` is the panel's. It is held during each callback."""
        self.on_idle: Callable[[], None] | None = None  # called when a job has ended, or was cancelled
        self._lock = lock
        self._job: Job | None = None
        self._buttons: list[Any] = []
        self._bar = ipywidgets.HTML("<progress></progress>", layout={"flex": "none"})
        self.cancel_button = button("Cancel", "stop", self.guarded(self._cancel))
        self.status, self.result = Status(hint), View()
        self._set_job(None)

    @property
    def is_busy(self) -> bool:
        """Whether a job is running."""
        return self._job is not None

    def widget(self, *controls: Any) -> Any:
        """Return these controls in a row with the progress and the status, above the result."""
        beside = row(*controls, self._bar, self.cancel_button, self.status.widget)
        return ipywidgets.VBox([beside, self.result.widget], layout={"min_width": "0"})

    def button(self, label: str, icon: str, action: Callable[[], None], *, main: bool = False) -> Any:
        """Return a button of this step. It is disabled while a job runs."""
        self._buttons.append(button(label, icon, self.guarded(action), main=main))
        return self._buttons[-1]

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """Wrap `action` as a callback that shows any error in the status line."""

        def run(*_: object) -> None:
            with self._lock:
                try:
                    action()
                except Exception as error:
                    self.status.show_error(error)
                    if not isinstance(error, InputError):
                        raise

        return run

    def start(self, work: Callable[[Job], str]) -> None:
        """Run `work` in a thread, unless a job is running. It returns what the status then says."""
        if self._job is None:
            job = Job(self.status.say)
            self._set_job(job)
            threading.Thread(target=self._run, args=(job, work), daemon=True).start()

    def reset(self) -> None:
        """Stop any job, and forget what the status said."""
        if self._job:
            self._job.cancel()
        self._set_job(None)
        self.status.say("")

    def _cancel(self) -> None:
        if self._job:
            self.reset()
            self.status.say("Cancelled.")

    def _run(self, job: Job, work: Callable[[Job], str]) -> None:
        said, failure = "Cancelled.", None
        try:
            said = work(job)
        except CancelledError:
            pass
        except Exception as error:
            failure = error
        with self._lock:
            if self._job is job:
                if failure:
                    self.status.show_error(failure)
                else:
                    self.status.say(said)
                self._set_job(None)

    def _set_job(self, job: Job | None) -> None:
        self._job = job
        show_if(job is not None, self._bar, self.cancel_button)
        for starter in self._buttons:
            starter.disabled = job is not None
        if job is None and self.on_idle:
            self.on_idle()
