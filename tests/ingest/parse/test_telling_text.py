"""What is searched of a report's text."""

import pytest
from support import dump

from diagtools.ingest.parse.prose.opening_words import opening_of
from diagtools.ingest.parse.prose.telling_text import telling_text
from diagtools.ingest.read.source import Source

STORY = "Jamba hangs at TP 2."


@pytest.mark.parametrize("machine", [dump(), f"```text\n{dump()}字节序\uff1a Little Endian\n```"])
def test_a_dump_is_left_out_so_that_the_story_is_reached(machine):
    kept = telling_text(f"### Your current environment\n{machine}\n\n{STORY}")
    assert STORY in kept and not any(word in kept for word in ("Ubuntu", "B200", "Endian", "environment"))


def test_an_error_in_the_dumps_block_stays_and_each_rank_says_it_once():
    ranks = "".join(f"[rank{rank}]: Traceback (most recent call last):\n[rank{rank}]: KeyError: 7\n" for rank in (0, 1))
    assert telling_text(f"```\n{dump()}{ranks}```").count("KeyError: 7") == 1


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (f"{STORY}\r\n\r\nMore.", STORY),
        (STORY, STORY),
        (f"{STORY}\nMore.", ""),
        ("### Describe the bug\n\nMore.", ""),
        ("INFO 01-22 09:14:05 [core.py:935] Starting\n\nMore.", ""),
    ],
)
def test_the_title_of_a_paste(text, title):
    assert opening_of([Source("report", text)]).title == title
