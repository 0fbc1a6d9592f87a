"""Advice that names a flag of diagtools, said again with the panel's button or box for it.

A command for another machine, such as the reporter's, stays as it is.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from diagtools.output.views.blocks import Block, Folded, Items, Paragraph, Table

# Whole phrases, since a report may have a flag of the same name.
PHRASES = {
    r"See whether it has been fixed since: `diagtools triage --source`": "Press Search to look for a fix",
    r"run `diagtools index [^`]+`(?:(?:,| and) `diagtools index [^`]+`)*": "press “Update the index”",
    r"To see it: `diagtools reproduce [^`]+`": "The notebook “Known failures” can run it",
    r"`diagtools replay` runs its commit": "Replay runs its commit",
    r"runs only with `--gpu`": "runs only with “On the GPU”",
    r"`--model-dir` names a folder": "the box “Model folder” takes a folder",
    r"`--set gpu=\.\.\.` names another": "The box “GPUs” takes another",
    r"`--set 'gpu=NAME 48GB'` gives it": "To give it, end the name in the box “GPUs” with a size such as `48GB`",
    r"`--release \w+==X` names a release to replay on": "Set the version under “Facts missing from the report”",
    r"with `--set gpu=\.\.\.`": "in the box “GPUs”",
    r"with `--release(?: \w+==VERSION)?`": "in the box “Release”",
    r"`--release` names another": "the box “Release” takes another",
    r"--release takes (?=vllm==)": "the box “Release” takes ",
    r"(?<=[Nn]ame another environment )with `--python`": "in the box “Python”",
    r"(?<=name another )with --python PATH|(?<=name one )with --python": "in the box “Python”",
    r"Add `-- vllm serve \.\.\.`": "Type the launch command",
}


def naming_buttons(sentence: str) -> str:
    """Return the sentence with the panel's controls in place of diagtools' flags."""
    if "--" in sentence or "`diagtools " in sentence:
        for phrase, said_again in PHRASES.items():
            sentence = re.sub(phrase, said_again, sentence)
    return sentence


def naming_buttons_in(blocks: Sequence[Block]) -> list[Block]:
    """Return the blocks with `naming_buttons` applied to their sentences."""
    return [_block(block) for block in blocks]


def _block(block: Block) -> Block:
    match block:
        case Paragraph(text):
            return dataclasses.replace(block, text=naming_buttons(text))
        case Items(items):
            return Items([naming_buttons(item) for item in items])
        case Table(header, rows):
            return Table(header, [[naming_buttons(cell) for cell in row] for row in rows])
        case Folded(title, inner):
            return Folded(title, naming_buttons_in(inner))
    return block
