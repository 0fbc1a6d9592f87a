"""Expand the words of a shell command, as far as the script shows the values of its variables."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from diagtools.facts.fact import Fact, Place
from diagtools.ingest.parse.launch.command_words import Word, shown, unknown_word, word_of
from diagtools.util.lazy_pattern import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

DEEPEST = 60
_LONGEST_VALUE, _MOST_PIECES = 20_000, 1000  # a variable can double itself on every line
# A default, as in ${TP:-8}, is no answer: the caller's shell may have set the variable.
_REFERENCE = lazy_pattern(
    r"\$(?P<bare>\w+|[@*])|\$\{(?P<name>\w+|[@*])(?:\[(?P<index>[@*]|\d{1,4})\])?(?::?[-=?].*)?\}"
)
_ON_NUMBERS: dict[str, Callable[[int, int], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv},
    **{"-eq": operator.eq, "-ne": operator.ne, "-gt": operator.gt, "-ge": operator.ge},
    **{"-lt": operator.lt, "-le": operator.le, ">": operator.gt, "<": operator.lt},
}


class Piece(NamedTuple):
    """A stretch of a word."""

    text: str
    is_known: bool = True
    splits: bool = False  # it came from a variable outside quotes, so its spaces part words


Value = Sequence[Sequence[Piece]]  # the items of an array; any other variable has one
Variables = Mapping[str, Value]
GAP = Piece(" ", splits=True)


def source_of(node: Node) -> str:
    """Return the text that a node was parsed from."""
    return (node.text or b"").decode(errors="replace")


def pieces_of(node: Node, variables: Variables, *, quoted: bool = False) -> list[Piece]:
    """Return a word with its quotes removed and its variables replaced."""
    text = source_of(node)
    if node.type in ("raw_string", "ansi_c_string"):
        return [Piece(text.removeprefix("$")[1:-1])]
    if node.type == "string":
        return _in_double_quotes(node, variables)
    if node.type in ("concatenation", "command_name"):
        return _bounded([piece for child in node.children for piece in pieces_of(child, variables)], text)
    if node.type in ("simple_expansion", "expansion"):
        return _referenced(text, variables, quoted)
    if node.type == "arithmetic_expansion":
        number = evaluated(node, variables)
        return [Piece(text, False) if number is None else Piece(number)]
    if node.type in ("command_substitution", "process_substitution", "ERROR"):
        return [Piece(text, False)]
    return [Piece(re.sub(r"\\(.)", r"\1", text))]


def _in_double_quotes(node: Node, variables: Variables) -> list[Piece]:
    source = node.text or b""
    pieces = []
    position = 1

    def add_literal(end: int) -> None:
        text = source[position:end].decode(errors="replace")
        if text:
            pieces.append(Piece(re.sub(r'\\([$`"\\])|\\\n', lambda escape: escape[1] or "", text)))

    for child in node.named_children:
        if child.type != "string_content":
            # The parser counts the spaces before an expansion as part of it.
            start = child.end_byte - len((child.text or b"").lstrip())
            add_literal(start - node.start_byte)
            pieces += pieces_of(child, variables, quoted=True)
            position = child.end_byte - node.start_byte
    add_literal(len(source) - 1)
    return _bounded(pieces, source_of(node)) if len(source) > 2 else [Piece("")]


def _referenced(text: str, variables: Variables, quoted: bool) -> list[Piece]:
    text = text.strip()
    reference = _REFERENCE.fullmatch(text)
    name = (reference["bare"] or reference["name"]).replace("*", "@") if reference else ""
    if reference is None or name not in variables:
        return [Piece(text, False)]
    index = "@" if name == "@" else reference["index"] or "0"
    items = variables[name] if index in "@*" else variables[name][int(index) :][:1]
    if ":-" in text and not any(piece.text for item in items for piece in item):
        return [Piece(text, False)]
    pieces: list[Piece] = []
    for position, item in enumerate(items):
        if position:
            pieces.append(Piece(" ") if quoted and "*" in text else GAP)
        pieces += [piece._replace(splits=not quoted) for piece in item]
    return pieces


def _bounded(pieces: list[Piece], source: str) -> list[Piece]:
    is_too_long = len(pieces) > _MOST_PIECES or sum(len(piece.text) for piece in pieces) > _LONGEST_VALUE
    return [Piece(source, False)] if is_too_long else pieces


def split(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Yield the pieces of each word that a shell makes of these."""
    word: list[Piece] = []
    for piece in pieces:
        if not (piece.splits and piece.is_known):
            word.append(piece)
            continue
        for text in re.findall(r"\s+|\S+", piece.text):
            if not text.isspace():
                word.append(Piece(text))
            elif word:
                yield word
                word = []
    if word:
        yield word


def joined(pieces: Sequence[Piece], source: str, place: Place) -> Word:
    """Return the word that the pieces make. `source` is how the script spells it."""
    text = "".join(piece.text for piece in pieces)
    if unknown := next((piece for piece in pieces if not piece.is_known), None):
        return unknown_word(text, unknown.text, place)
    word = word_of(text, place)
    if word.is_known and source.count("$") > text.count("$"):
        return Word(text, Fact(text, place, "inferred", f"the script gives {shown(source)} this value"))
    return word


def evaluated(node: Node, variables: Variables, depth: int = 0) -> str | None:
    """Return the value of a test or of arithmetic, with "1" for true and "0" for false, or None if it is unknown."""
    if depth > DEEPEST:
        return None
    operands = [child for child in node.named_children if child.type != "test_operator"]
    sign = node.child_by_field_name("operator")
    if node.type in ("binary_expression", "unary_expression"):
        values = [evaluated(operand, variables, depth + 1) for operand in operands]
        known = [value for value in values if value is not None]
        return _computed(source_of(sign), known) if sign and len(known) == len(values) else None
    if node.type in ("test_command", "arithmetic_expansion", "compound_statement", "parenthesized_expression"):
        is_a_lone_word = node.type == "test_command" and operands and not operands[0].type.endswith("expression")
        return evaluated(operands[0], variables, depth + 1) if len(operands) == 1 and not is_a_lone_word else None
    if node.type == "variable_name":
        pieces = _referenced(f"${source_of(node)}", variables, quoted=True)
    else:
        pieces = pieces_of(node, variables, quoted=True)
    is_a_pattern = node.type in ("extglob_pattern", "regex") and not source_of(node).isalnum()
    if is_a_pattern or not all(piece.is_known for piece in pieces):
        return None
    return "".join(piece.text for piece in pieces)


def _computed(sign: str, values: list[str]) -> str | None:
    if len(values) == 1 and sign in ("-n", "-z"):
        return str(int(bool(values[0]) == (sign == "-n")))
    if len(values) != 2:
        return None
    if sign in ("=", "==", "!="):
        return str(int((values[0] == values[1]) == (sign != "!=")))
    left, right = (Fact(value).number for value in values)
    if sign not in _ON_NUMBERS or left is None or right is None or (sign == "/" and not right):
        return None
    return str(int(_ON_NUMBERS[sign](left, right)))
