"""A panel with no browser: what it shows and saves, and what a person does to it."""

import pickle
import re
from pathlib import Path

import nbformat
from lab import wait_until

from diagtools.tasks.investigate.investigation import Step
from diagtools.widgets import worker_jobs
from diagtools.widgets.background_command import CancelledError, Job


def shown(panel):
    """The text of the saved copy, which is made of the blocks on the screen."""
    return "\n".join(output["data"]["text/plain"] for output in panel.link.outputs)


def finish(step, button):
    """Click a button, wait for its job to end, and return its status line."""
    button.click()
    wait_until(lambda: not step.is_busy)
    return step.status.text


def upload(box, content, name="log.txt"):
    """Give a report box a file with these bytes, as the browser does."""
    box.upload.receive({"event": "file", "name": name}, [])
    for start in range(0, len(content), 1000):
        box.upload.receive({"event": "chunk"}, [memoryview(content[start : start + 1000])])
    box.upload.receive({"event": "done"}, [])


def answer_with(monkeypatch, answer):
    """Put `answer(job, arguments)`, which returns one JSON document, in place of the panels' commands."""

    def results(job, doing, arguments, given=None):
        return [answer(job, arguments)]

    monkeypatch.setattr(Job, "results", results)


def runs_give(monkeypatch, replay=None, leads=None):
    """Put these results in place of what a worker would find. Return the arguments of each call, as they come."""
    calls = []

    def call(job, doing, on_message, function, *given):
        calls.append(given)
        if function is worker_jobs.replay:
            return on_message(replay)
        steps = [Step("rules"), *[Step("index")] * bool(leads), *[Step("reported", runs=(0,))] * bool(replay)]
        return on_message((tuple(steps), leads, replay))

    monkeypatch.setattr(Job, "call", call)
    return calls


def work_in_this_process(monkeypatch):
    """A worker's own process would not have the toy engine."""

    def call(job, doing, on_message, function, *given):
        job._is_stopped = False

        def send(message):
            on_message(pickle.loads(pickle.dumps(message)))
            if job._is_stopped:
                raise CancelledError

        function(send, *pickle.loads(pickle.dumps(given)))

    monkeypatch.setattr(Job, "call", call)


def investigate(panel, only=None):
    """Press Investigate, or the button of one step."""
    return finish(panel.timeline.step, panel.timeline.run[only] if only else panel.timeline.investigate)


def conclusion(panel):
    """The sentence that stays in view."""
    return panel._views["conclusion"].blocks[0].label


def copied(panel):
    """Press "Copy the reply", and return the text of the file that it names."""
    panel.reply.copy.click()
    return Path(re.search(r"Wrote `(.*)`", panel.reply.step.status.text)[1]).read_text()


def edit(box, text, kind="edit"):
    """Change the text of a report box as the browser does: first it says what the user did."""
    box.watcher.receive({"kind": kind, "changed": text != box.text.value})
    box.text.value = text


def through_a_notebook(outputs, path):
    """The outputs after nbformat, which Jupyter saves with, has written them to a file."""
    cell = nbformat.v4.new_code_cell(outputs=nbformat.from_dict(outputs))
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path)
    return nbformat.read(path, as_version=4).cells[0].outputs
