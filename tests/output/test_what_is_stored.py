"""A shared file contains only what its reader can see."""

import html
import json
import re

import pytest
from support import SHARED, conclusions, dump, leaky_report, needs_shared

import diagtools
from diagtools.facts.redact.visit_strings import map_strings
from diagtools.output.export.minimal import only_what_is_needed
from diagtools.output.views.render.markdown import to_markdown
from diagtools.output.views.stored_text import stored_but_not_shown
from diagtools.output.views.triage import triage_page

FRAMES = "".join(f'  File "/srv/vllm/v1/core.py", line {n}, in step\n    engine_line_{n}()\n' for n in range(8))
REPORT = (
    dump(variables="\n".join(f"VLLM_SETTING_{n}=value_{n}" for n in range(130)))
    + f"vllm serve m --chat-template {'x_' * 75}long_tail\n"
    + "Traceback (most recent call last):\n"
    + '  File "/srv/run.py", line 1, in <module>\n    own_script_line()\n'
    + FRAMES
    + "ValueError: no\n\nTraceback (most recent call last):\n"
    + '  File "/srv/vllm/client.py", line 1, in wait\n    later_error_line()\n'
    + "RuntimeError: Engine core initialization failed\n\nvllm serve another_launch\n"
)


def strings_in(report):
    """Return every string that a report stores."""
    found = []

    def note(_, text):
        found.append(text)
        return text

    map_strings(report, note)
    return found


def test_a_notebook_shows_what_it_stores_and_drops_what_is_not_needed(cli, tmp_path):
    (tmp_path / "report.txt").write_text(REPORT)
    assert cli("triage", tmp_path / "report.txt", "-o", tmp_path / "out.ipynb")[0] == 0
    text = (tmp_path / "out.ipynb").read_text()
    cells = json.loads(text)["cells"]
    visible = "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    visible += "".join("".join(out["data"].get("text/html", "")) for cell in cells for out in cell.get("outputs", ()))
    assert [word for word in ("own_script_line", "later_error_line", "another_launch") if word in text] == []
    assert [word for word in ("value_129", "long_tail", "engine_line_0") if word not in visible] == []


@needs_shared
def test_every_sample_is_diagnosed_the_same_from_less_and_all_that_is_left_can_be_read():
    for path in sorted((SHARED / "reports").glob("*.txt")):
        whole = diagtools.diagnose(path.read_text(errors="replace"))
        less = only_what_is_needed(whole)
        assert conclusions(less.to_dict()) == conclusions(whole.to_dict()), path.name
        page = triage_page.page(less)
        markdown = html.unescape(to_markdown([*page, *stored_but_not_shown(less.report, page)]))
        stored = strings_in(less.report)
        assert [word for word in re.findall(r"[A-Za-z0-9]+", " ".join(stored)) if word not in markdown] == [], path.name


@pytest.mark.parametrize("suffix", [".md", ".html", ".ipynb"])
def test_the_name_of_an_input_is_not_shared(cli, tmp_path, suffix):
    (tmp_path / "tanager.log").write_text(REPORT)
    (tmp_path / "dmesg.txt").write_text("nothing\n")
    out = cli("triage", tmp_path / "tanager.log", tmp_path / "dmesg.txt", "-o", tmp_path / f"out{suffix}")[1]
    shared = html.unescape((tmp_path / f"out{suffix}").read_text())
    assert "at <file-1>:" in out and "tanager" not in out + shared and ("<file-1>:" in shared) == (suffix != ".md")


@pytest.mark.parametrize("flags", [["--json"], ["--verbose"]])
def test_the_name_of_an_input_is_not_printed(cli, tmp_path, flags):
    (tmp_path / "tanager.log").write_text(leaky_report())
    _, out, said = cli("triage", tmp_path / "tanager.log", *flags)
    assert "tanager" not in out + said and "<file-1>" in out and "Warning: <file-1>:" in said
    assert "tanager.log" in cli("triage", tmp_path / "tanager.log", "--no-redact", *flags)[1]


def test_a_side_of_a_diff_is_named_by_its_position(cli, tmp_path):
    names = ["good.txt", "tanager.txt", "kestrel-27655.txt"]
    for minor, name in enumerate(names):
        (tmp_path / name).write_text(dump(f"0.1{minor}.0"))
    out = cli("diff", *(tmp_path / name for name in names), "--json")[1]
    assert json.loads(out)["sources"] == ["good.txt", "<file-2>", "<file-3> 27655"]


def test_a_row_of_a_backlog_is_named_by_its_position(cli, tmp_path):
    for name in ("27655.txt", "kestrel-27656.txt", "tanager.log"):
        (tmp_path / name).write_text(REPORT)
    (tmp_path / "wombat.log").write_text("")
    lines = cli("backlog", tmp_path, "--json")[1]
    names = [json.loads(line)["source"] for line in lines.splitlines()]
    assert names == ["27655.txt", "<file-2> 27656", "<file-3>", "<file-4>"]
    assert not re.search("kestrel|tanager|wombat", lines + cli("backlog", tmp_path)[1])
    assert "tanager.log" in cli("backlog", tmp_path, "--no-redact")[1]
