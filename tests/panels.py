"""A panel with no browser: what it shows and saves, and what a person does to it."""

import nbformat
from lab import wait_until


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

    monkeypatch.setattr("diagtools.widgets.background_command.Job.results", results)


def edit(box, text, kind="edit"):
    """Change the text of a report box as the browser does: first it says what the user did."""
    box.watcher.receive({"kind": kind, "changed": text != box.text.value})
    box.text.value = text


def through_a_notebook(outputs, path):
    """The outputs after nbformat, which Jupyter saves with, has written them to a file."""
    cell = nbformat.v4.new_code_cell(outputs=nbformat.from_dict(outputs))
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path)
    return nbformat.read(path, as_version=4).cells[0].outputs
