"""An error's text as it is in every report of one bug."""

from __future__ import annotations

import re

from diagtools.analysis.clues.error_words import IDENTIFIER, NUMBER, PATH

_VARYING = (
    (re.compile(PATH), "PATH"),
    (re.compile(IDENTIFIER), "0"),
    (re.compile(NUMBER), "0"),
    (re.compile(r"0(?:, ?0)+,?"), "0"),
    (re.compile(r"\s+"), " "),
)


def without_particulars(text: str) -> str:
    """Return the text without the paths, ids and numbers that differ between reports of one bug.

    >>> without_particulars("org/model in /home/a/m needs 1.5 GiB of float16 at 0x7f01 on <host-1>, shape [16, 4096].")
    'PATH in PATH needs 0 of float16 at 0 on 0, shape [0]'
    """
    for pattern, placeholder in _VARYING:
        text = pattern.sub(placeholder, text)
    return text.strip(" .")
