"""Find the facts inside a notebook or a JSON result that diagtools wrote. Nothing in it is run."""

from __future__ import annotations

import ast
import json
import re
from typing import Any

from diagtools.facts.kinds import KINDS, kind_of_document
from diagtools.util.errors import InputError

FACTS_TAG = "diagtools-facts"
RESULT_KEY = "diagtools"  # in an output's metadata, for programs that read the notebook
_OUR_MARK = rf'"kind":\s*"({"|".join(("facts", *KINDS))})"'
_NOTEBOOK_MARK = r'\{\s*"cells":\s*\['
_OPENING = r"[\s\ufeff]*(?:(?:`{3,}|~{3,})\w*\s*)?(?=\{)"  # with a code fence, as it is pasted into an issue


def facts_cell_source(document: dict[str, Any]) -> str:
    """Return the Python source of the notebook cell that stores a document."""
    # repr() makes a literal that nothing in a report can break out of.
    return "\n".join(["FACTS = {", *(f"    {name!r}: {value!r}," for name, value in document.items()), "}"])


def as_json_object(text: str) -> str | None:
    """Return the text without its fence, if it starts as a JSON object does."""
    opening = re.match(_OPENING, text)
    return text[opening.end() :].rstrip().rstrip("`~") if opening else None


def quotes_a_result(text: str) -> bool:
    """Say whether one of our JSON results stands in the middle of other text."""
    return '"kind":' in text and bool(re.search(rf'\{{\s*{_OUR_MARK},\s*"format":', text))


def stored_facts(text: str) -> Any | None:
    """Return the document in a result or notebook of ours, and None for any other text.

    One that is ours and damaged raises InputError, so that it does not pass for a report with no error.
    """
    inside = as_json_object(text)
    if inside is None:
        return None
    try:
        document = json.loads(inside)
    except json.JSONDecodeError as error:
        _refuse_if_ours(inside, error)
        return None
    except (ValueError, RecursionError):
        return None
    kind = kind_of_document(document)
    if document.get("kind") == "facts" or (kind and kind.holds_facts_of):
        return document
    if kind and "format" in document:
        raise InputError(f"this is a stored {kind.name} result, which holds no report; pass the report")
    return _facts_in_notebook(document) if "nbformat" in document else None


def _refuse_if_ours(text: str, error: json.JSONDecodeError) -> None:
    is_notebook = re.match(_NOTEBOOK_MARK, text)
    if not (is_notebook or (re.search(_OUR_MARK, text) and re.search(r'"format":\s*\d', text))):
        return
    what = "notebook" if is_notebook else "stored result"
    if error.msg == "Extra data":
        raise InputError(f"more text follows the {what}, from line {error.lineno} on; pass one result alone")
    if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated") or not text.rstrip().endswith("}"):
        raise InputError(f"the {what} is cut short; pass the whole file")
    raise InputError(f"the {what} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}")


def _facts_in_notebook(notebook: dict[str, Any]) -> Any:
    try:
        for cell in notebook["cells"]:
            if FACTS_TAG in cell["metadata"].get("tags", ()):
                statement = ast.parse("".join(cell["source"])).body[0]
                if isinstance(statement, ast.Assign):
                    return ast.literal_eval(statement.value)
            # A panel leaves them with its output.
            for output in cell.get("outputs", ()):
                stored = output.get("metadata", {}).get(RESULT_KEY, {})
                kind = kind_of_document(stored)
                if stored.get("kind") == "facts" or (kind and kind.holds_facts_of == "one machine"):
                    return stored
    except (LookupError, TypeError, AttributeError, SyntaxError, ValueError, RecursionError) as error:
        raise InputError("the notebook's facts cell is no longer plain data") from error
    raise InputError("this notebook holds no diagtools facts; save its log as a text file and pass that")
