"""The engine's part of a command or a short script that a user means to run. Nothing is run.

>>> (command,) = engine_commands(words_of(["sh", "-c", "export A=1; exec vllm serve org/m -tp 2 > log"]), {})
>>> command.engine, command.variables["A"].value, [text for text, _ in command.arguments]
('vllm', '1', ['org/m', '-tp', '2'])
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from diagtools.engines.registry import SERVERS
from diagtools.facts.fact import Fact, Place
from diagtools.ingest.parse.options import IS_FLAG
from diagtools.ingest.parse.shell import Shell, assignment, split_words
from diagtools.ingest.parse.shell_command import ENGINE_COMMAND, Word, read_words

COMMAND = Place("the command", 0)
_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_TAKES_A_SCRIPT = re.compile(r"-[a-z]*c[a-z]*")  # -c, -lc, -exc
_PIECE = re.compile(
    r"""  (?P<comment> (?<!\S) \#[^\n]* )
        | (?P<output> \$\([^()]*\) | `[^`]*` )  # of another command
        | '[^']*' | "(?:\\.|[^"\\])*" | \\.
        | [<>]& | &>                            # redirections
        | (?P<end> [;&|\n] )
        | .""",
    re.VERBOSE | re.DOTALL,
)
_REDIRECTION = re.compile(r"\d?[|&;<>]")
_SCRIPTS_IN_SCRIPTS = 3


@dataclass(frozen=True)
class TypedCommand:
    """One start of an engine, word by word."""

    engine: str
    name: str  # such as `vllm serve`
    arguments: tuple[Word, ...]
    variables: dict[str, Fact]

    @property
    def unknown_words(self) -> list[str]:
        """The words that may hold any flag, such as `$EXTRA_ARGS`. The model and a flag's value do not count."""
        unknown = []
        for position, (text, word) in enumerate(self.arguments[1:]):
            before = self.arguments[position][0]
            is_a_value = IS_FLAG.match(before) and "=" not in before
            if word.value is None and not is_a_value and not IS_FLAG.match(text):
                unknown.append(text)
        return unknown


def words_of(texts: Iterable[str], place: Place = COMMAND) -> list[Word]:
    """Return words that no shell will expand again."""
    return [(text, Fact(text, place, "user")) for text in texts]


def program(word: Word) -> str:
    """Return the name of the program that a word names, without its folder."""
    return word[0].rpartition("/")[2]


def engine_commands(words: Sequence[Word], variables: Mapping[str, Fact]) -> list[TypedCommand]:
    """Return each start of an engine in a command, which may be `sh -c SCRIPT`, with the variables that it gets."""
    found = (_engine_command(*simple) for simple in simple_commands(words, variables))
    return [command for command in found if command]


def simple_commands(
    words: Sequence[Word], variables: Mapping[str, Fact], depth: int = 0
) -> Iterator[tuple[Sequence[Word], dict[str, Fact]]]:
    """Yield the command with its variables or, for `sh -c SCRIPT`, each command in the script."""
    position = _script_position(words)
    if position is None or depth == _SCRIPTS_IN_SCRIPTS:
        yield words, dict(variables)
        return
    exported = {**variables, **_assigned(words[:position])}
    script, place = words[position][0], words[position][1].place or COMMAND
    shell = Shell(dict(exported))
    for statement in _statements(script):
        texts = split_words(shell.follow_control(statement))
        if not texts or shell.running is False:
            continue
        if texts[0] == "unset":
            for name in texts[1:]:
                shell.variables.pop(name, None)
                exported.pop(name, None)
        elif texts[0] == "export" or all(map(assignment, texts)):
            _assign(texts, shell, exported, place)
        else:
            yield from simple_commands(list(_expanded(texts, shell, place)), exported, depth + 1)


def _script_position(words: Sequence[Word]) -> int | None:
    shell = next((position for position, word in enumerate(words) if program(word) in _SHELLS), len(words))
    flags = [position for position in range(shell + 1, len(words)) if _TAKES_A_SCRIPT.fullmatch(words[position][0])]
    # In `docker run IMAGE sh -c ...` the script is the container's, and in `vllm serve sh -cc ...` there is none.
    if not flags or ENGINE_COMMAND.search(" ".join(text for text, _ in words[: flags[0]])):
        return None
    return next((position for position in range(flags[0] + 1, len(words)) if words[position][0][:1] != "-"), None)


def _statements(script: str) -> Iterator[str]:
    statement: list[str] = []
    for piece in _PIECE.finditer(script.replace("\\\r\n", " ").replace("\\\n", " ")):
        if piece["end"]:
            yield "".join(statement).strip()
            statement = []
        elif piece["output"] and " " in piece[0]:
            statement.append("$(...)")  # one word, and unknown
        elif not piece["comment"]:
            statement.append(piece[0])
    yield "".join(statement).strip()


def _assign(texts: list[str], shell: Shell, exported: dict[str, Fact], place: Place) -> None:
    for text in texts:
        name = text
        if pair := assignment(text):
            name = pair[0]
            shell.assign(*pair, place)
        if name in shell.variables and (texts[0] == "export" or name in exported):
            exported[name] = shell.variables[name]


def _expanded(texts: list[str], shell: Shell, place: Place) -> Iterator[Word]:
    for text in texts:
        word = shell.expand(text, place)
        if word.value is None:
            yield text, word
        elif "$" not in text:
            yield from words_of([text], place)
        elif text.startswith("$") and not word.value.startswith(("{", "[")):  # it may hold several words, or none
            yield from ((piece, dataclasses.replace(word, value=piece)) for piece in word.value.split())
        else:
            yield word.value, word


def _assigned(words: Sequence[Word]) -> dict[str, Fact]:
    variables = {}
    for text, word in words:
        if pair := assignment(text):
            variables[pair[0]] = word if word.value is None else dataclasses.replace(word, value=pair[1])
    return variables


def _engine_command(words: Sequence[Word], variables: Mapping[str, Fact]) -> TypedCommand | None:
    for start, word in enumerate(words):
        engine = program(word)
        if word[0] == "-m" and start + 1 < len(words):
            engine = words[start + 1][0].partition(".")[0]
        launch = read_words(list(words[start : start + 3]), COMMAND) if engine in SERVERS else None
        # `vllm bench serve` is a client.
        if launch is None or launch.command == "docker run" or not ENGINE_COMMAND.search(launch.command):
            continue
        rest = words[start + len(launch.command.removeprefix("python ").split()) :]
        end = next((position for position, (text, _) in enumerate(rest) if _REDIRECTION.match(text)), len(rest))
        return TypedCommand(engine, launch.command, tuple(rest[:end]), {**variables, **_assigned(words[:start])})
    return None
