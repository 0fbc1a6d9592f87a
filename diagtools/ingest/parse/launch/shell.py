"""Follow shell statements far enough to know each command's words and variables. tree-sitter parses them.

>>> script = 'TP=4; if [ "$TP" = 1 ]; then TP=8; fi; export A=1; serve -tp $TP --host $(hostname -I | cut -f1)'
>>> (command,) = Shell().run_script(script, Place("script", 1))
>>> [word.fact.value for word in command.words], command.variables["A"].value
(['serve', '-tp', '4', '--host', None], '1')
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from diagtools.facts.fact import Fact, Place
from diagtools.ingest.parse.launch.command_words import ANY_COMMAND, IS_FLAG, Word, words_of
from diagtools.ingest.parse.launch.expansion import (
    DEEPEST,
    Piece,
    Value,
    evaluated,
    joined,
    pieces_of,
    source_of,
    split,
)
from diagtools.ingest.parse.launch.service_files import as_shell
from diagtools.ingest.parse.launch.statements import Statement, take_statement
from diagtools.ingest.parse.lines.report_lines import Line

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# The parser's time grows faster than its input on a long chain of pipes, and functions can call each other.
_LONGEST_STATEMENT, _MOST_PIPES, _MOST_STEPS, _MOST_WORDS = 40_000, 200, 20_000, 1000
Runs = bool | None  # whether a branch runs; None is unknown


class Command(NamedTuple):
    """One simple command of a script."""

    words: Sequence[Word]
    variables: Mapping[str, Fact]  # those that it is given
    unread: tuple[str, ...] = ()  # each part that was not understood, as a phrase


class Shell:
    """The state of a script as far as it has been read."""

    def __init__(self, exported: Mapping[str, Fact] | None = None, always_exported: str = "(?!)") -> None:
        """`always_exported` is a pattern for the variables that need no `export`."""
        self.exported = dict(exported or {})
        self.variables: dict[str, Value] = {
            name: [[Piece(fact.value)]] for name, fact in self.exported.items() if fact.value is not None
        }
        self._always_exported = always_exported
        self._functions: dict[str, tuple[Node, Statement]] = {}
        self._called: set[str] = set()
        self._statement = Statement("", ())
        self._steps = 0

    def run_script(self, script: str, place: Place) -> list[Command]:
        """Return the commands of a whole script, all of which stands at one place."""
        # A terminal puts `>` before the further lines of a command.
        texts = (re.sub(r"^> +(?=-)", "", text) for text in script.splitlines() if not text.startswith("```"))
        lines = as_shell([Line(place.source, place.line, text) for text in texts])
        commands, position = [], 0
        while position < len(lines):
            statement, position = take_statement(lines, position)
            commands += self.run(statement)
        return [*commands, *self.run_uncalled()]

    def run(self, statement: Statement) -> list[Command]:
        """Return the commands that a statement runs, or may run."""
        self._statement = statement
        text = statement.text
        if not text.strip():
            return []
        if len(text) > _LONGEST_STATEMENT or text.count("|") > _MOST_PIPES or self._steps > _MOST_STEPS:
            return self._given_up(text, statement.places[0])
        from tree_sitter import Parser

        # Here-documents are gone by now. What still looks like one is kept from the parser's native scanner.
        root = Parser(_bash()).parse(text.replace("<<", "< <").encode(errors="replace")).root_node
        commands = list(self._run(root, True, 0))
        if not root.has_error:
            return commands
        unread = tuple(dict.fromkeys(_on_line(self._place(error)) for error in _errors(root)))
        if not any(ANY_COMMAND.search(" ".join(word.text for word in command.words)) for command in commands):
            return self._given_up(text, statement.places[0])
        return [command._replace(unread=(*command.unread, *unread)) for command in commands]

    def has_function(self, name: str) -> bool:
        """Return whether the script has defined this function."""
        return name in self._functions

    def run_uncalled(self) -> list[Command]:
        """Return the commands of the functions that nothing has called, since a paste may lack the call."""
        return [
            found
            for name in list(self._functions)
            if name not in self._called
            for found in self._call(name, None, True, 0)
        ]

    def _given_up(self, text: str, place: Place) -> list[Command]:
        """Of a statement that cannot be followed, only the engine that it starts is known."""
        found = ANY_COMMAND.search(text)
        return [Command(words_of(found[0].split(), place), dict(self.exported), (_on_line(place),))] if found else []

    def _place(self, node: Node) -> Place:
        text, places = self._statement
        row = text.encode(errors="replace").count(b"\n", 0, node.start_byte)
        return places[min(row, len(places) - 1)]

    def _run(self, node: Node, runs: Runs, depth: int) -> Iterator[Command]:
        self._steps += 1
        if runs is False:
            return
        if depth > DEEPEST or self._steps > _MOST_STEPS:
            yield from self._given_up(source_of(node), self._place(node))
        elif node.type == "command":
            yield from self._command(node, runs, depth)
        elif node.type == "variable_assignment":
            self._assign(node, runs)
        elif node.type in ("declaration_command", "unset_command"):
            yield from self._declare(node, runs)
        elif node.type == "redirected_statement":
            yield from self._redirected(node, runs, depth)
        elif node.type == "if_statement":
            yield from self._if(node, runs, depth)
        elif node.type == "list":
            yield from self._list(node, runs, depth)
        elif node.type == "function_definition":
            self._functions[source_of(node.named_children[0])] = node.named_children[-1], self._statement
        elif node.type != "test_command":
            if node.type == "for_statement" and (name := node.child_by_field_name("variable")):
                self.variables.pop(source_of(name), None)
            for child in node.named_children:
                yield from self._run(child, None if node.type in ("case_statement", "ERROR") else runs, depth + 1)

    def _words(self, nodes: Iterable[Node]) -> list[Word]:
        # The parser ends a word at some escapes, where a shell goes on.
        touching: list[list[Node]] = []
        for node in nodes:
            if touching and touching[-1][-1].end_byte == node.start_byte:
                touching[-1].append(node)
            else:
                touching.append([node])
        words: list[Word] = []
        for parts in touching:
            place, source = self._place(parts[0]), "".join(map(source_of, parts))
            if len(words) > _MOST_WORDS:
                return [*words, *words_of(["…"], place)]
            pieces = [piece for part in parts for piece in pieces_of(part, self.variables)]
            words += [joined(word, source, place) for word in split(pieces)]
        return words

    def _command(self, node: Node, runs: Runs, depth: int) -> Iterator[Command]:
        variables = dict(self.exported)
        for child in node.named_children:
            if child.type == "variable_assignment":
                name, value = self._name_and_value(child)
                variables[name] = self._fact(value, child)
        # The parser has a field for `==` and the like, which are not named nodes.
        words = self._words([*node.children_by_field_name("name"), *node.children_by_field_name("argument")])
        if words and words[0].text in self._functions:
            yield from self._call(words[0].text, words[1:], runs, depth)
        elif words and words[0].text == "shift":
            count = words[1].fact.number if words[1:] else 1
            is_known = runs and count is not None and "@" in self.variables
            self._set_arguments(self.variables["@"][count:] if is_known else None)
        elif words:
            yield Command(words, variables)

    def _call(self, name: str, arguments: Sequence[Word] | None, runs: Runs, depth: int) -> list[Command]:
        self._called.add(name)
        caller, callers_arguments = self._statement, self.variables.get("@")
        self._set_arguments(None if arguments is None else [[Piece(word.text, word.is_known)] for word in arguments])
        body, self._statement = self._functions[name]
        commands = list(self._run(body, runs, depth + 1))
        self._statement = caller
        self._set_arguments(callers_arguments)
        return commands

    def _set_arguments(self, arguments: Value | None) -> None:
        """Set `$@` and `$1` to `$9`, or make them unknown."""
        for name in "@123456789":
            self.variables.pop(name, None)
        if arguments is not None:
            self.variables |= {"@": arguments, **{str(number): [item] for number, item in enumerate(arguments[:9], 1)}}

    def _redirected(self, node: Node, runs: Runs, depth: int) -> Iterator[Command]:
        """Words after a redirection are still arguments. One that reads a file is more likely a damaged placeholder."""
        commands = [found for body in node.children_by_field_name("body") for found in self._run(body, runs, depth + 1)]
        for redirect in node.children_by_field_name("redirect") if commands else ():
            targets = self._words(redirect.children_by_field_name("destination"))
            last = commands[-1]
            target = targets[0].text if targets else ""
            is_doubtful = IS_FLAG.match(target) or (source_of(redirect).startswith("<") and target != "/dev/null")
            unread = (*last.unread, _on_line(self._place(redirect))) if is_doubtful else last.unread
            cut = words_of(["…"], self._place(redirect)) if is_doubtful and not IS_FLAG.match(target) else []
            more = targets if IS_FLAG.match(target) else targets[1:]
            commands[-1] = Command([*last.words, *cut, *more], last.variables, unread)
        yield from commands

    def _if(self, node: Node, runs: Runs, depth: int) -> Iterator[Command]:
        clauses = [child for child in node.named_children if child.type in ("elif_clause", "else_clause")]
        for clause in (node, *clauses):
            holds: Runs = True
            body = [child for child in clause.named_children if child not in clauses]
            if clause.type != "else_clause":
                condition = [
                    child for child in takewhile(lambda child: child.type != "then", clause.children) if child.is_named
                ]
                holds = self._holds(condition[0]) if len(condition) == 1 else None
                body = body[len(condition) :]
                for child in condition:
                    yield from self._run(child, runs, depth + 1)
            for child in body:
                yield from self._run(child, _both(runs, holds), depth + 1)
            runs = _both(runs, None if holds is None else not holds)

    def _list(self, node: Node, runs: Runs, depth: int) -> Iterator[Command]:
        """Follow `a && b` and `a || b`. A command that is no test is taken to succeed."""
        left, right = node.named_children[0], node.named_children[-1]
        yield from self._run(left, runs, depth + 1)
        is_a_test = source_of(left).startswith(("[", "((", "test ", "! "))
        holds = self._holds(left) if is_a_test else True
        if any(child.type == "||" for child in node.children):
            holds = not holds if is_a_test and holds is not None else None
        yield from self._run(right, _both(runs, holds), depth + 1)

    def _holds(self, test: Node) -> Runs:
        is_a_test = test.type == "test_command" or source_of(test).startswith("((")
        value = evaluated(test, self.variables) if is_a_test and test.type != "list" else None
        return None if value is None else value != "0"

    def _name_and_value(self, assignment: Node) -> tuple[str, Value]:
        name = source_of(assignment.children[0])
        node = assignment.child_by_field_name("value")
        is_an_array = node is not None and node.type == "array"
        value: list[Sequence[Piece]] = [pieces_of(node, self.variables) if node and not is_an_array else []]
        if node and is_an_array:
            value = [item for child in node.named_children for item in split(pieces_of(child, self.variables))]
        if assignment.children[1].type == "+=":
            old = self.variables.get(name) or [[Piece(f"${name}", False)]]
            value = [*old, *value] if is_an_array else [[*old[0], *value[0]]]
        if "[" in name or sum(map(len, value)) > _MOST_WORDS:
            name = name.partition("[")[0]
            value = [[Piece(f"${name}", False)]]
        return name, value

    def _fact(self, value: Value, node: Node) -> Fact:
        return joined(value[0] if value else [], source_of(node).partition("=")[2], self._place(node)).fact

    def _assign(self, assignment: Node, runs: Runs, *, exports: bool = False) -> None:
        name, value = self._name_and_value(assignment)
        if runs is None:
            value = _either(name, self.variables.get(name, []), value)
        self.variables[name] = value
        if exports or name in self.exported or re.fullmatch(self._always_exported, name):
            self.exported[name] = self._fact(value, assignment)
        for item in value if source_of(assignment).endswith(")") else ():  # an array of variables for `env`
            pair = joined(item, "", self._place(assignment)).assignment()
            if pair and re.fullmatch(self._always_exported, pair[0]):
                self.exported[pair[0]] = pair[1]

    def _declare(self, node: Node, runs: Runs) -> Iterator[Command]:
        keyword, others = node.children[0].type, []
        exports = keyword == "export" or " -x " in source_of(node)
        for child in node.named_children:
            name = source_of(child)
            if child.type == "variable_assignment":
                self._assign(child, runs, exports=exports)
            elif keyword == "unset":
                self.variables.pop(name, None)
                unset = Fact(None, self._place(child), note="the script unsets it", gap="absent")
                self.exported[name] = (
                    unset if runs else Fact(None, unset.place, note="a branch of the script unsets it")
                )
            elif exports and name in self.variables:
                self.exported[name] = self._fact(self.variables[name], child)
            else:
                others.append(child)
        if len(others) > 1:  # a line break was lost between `export A=1` and a command
            yield Command(self._words(others), dict(self.exported))


@functools.cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _errors(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.is_error or node.is_missing:
            yield node
        elif node.has_error:
            waiting += reversed(node.children)


def _on_line(place: Place) -> str:
    return f"the shell syntax on line {place.line}" if place.line else "the command's shell syntax"


def _both(first: Runs, second: Runs) -> Runs:
    if False in (first, second):
        return False
    return first and second


def _either(name: str, old: Value, new: Value) -> Value:
    """Return what is known of a variable that a branch may have set. Words that it only adds to stay known."""
    unknown = Piece(f"${name}", False)
    if [[piece[:2] for piece in item] for item in old] == [[piece[:2] for piece in item] for item in new]:
        return old
    if len(new) > len(old) > 0 and list(new[: len(old)]) == list(old):
        return [*old, [unknown]]
    if len(old) == len(new) == 1:
        before, after = ("".join(piece.text for piece in value[0]) for value in (old, new))
        if before and after.startswith(f"{before} "):
            return [[*old[0], Piece(" "), unknown]]
    return [[unknown]]
