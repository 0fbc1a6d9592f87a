"""Find how the engine was started in a report, and tell that from what was only suggested.

>>> lines = [Line("report", 1, "export NCCL_DEBUG=INFO"), Line("report", 2, "(env) ann@box:~$ vllm serve org/m -tp 4")]
>>> ((launch, _),) = read_launches(lines, posts={0}).run
>>> launch.command, {name: fact.value for name, fact in launch.settings.items()}
('vllm serve', {'NCCL_DEBUG': 'INFO', 'model': 'org/m', 'tensor_parallel_size': '4'})
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from diagtools.engines.registry import ANY_SERVER, SERVERS
from diagtools.facts.fact import Fact
from diagtools.facts.launch import IMAGE, Launch, is_variable
from diagtools.ingest.parse.launch import pasted_yaml
from diagtools.ingest.parse.launch.command_words import ANY_COMMAND, ENGINE_COMMAND
from diagtools.ingest.parse.launch.container import Container
from diagtools.ingest.parse.launch.in_prose import SHELL_WORD, commands_in_prose
from diagtools.ingest.parse.launch.python_code import ENGINE_CALL, PythonScript
from diagtools.ingest.parse.launch.service_files import as_shell
from diagtools.ingest.parse.launch.shell import Command, Shell
from diagtools.ingest.parse.launch.starts import Start, StartFinder, starts_in_script
from diagtools.ingest.parse.launch.statements import MOST_LINES, take_statement, without_prompt
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.ingest.parse.prose import introductions
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.line_index import LineIndex

_MOST_LAUNCHES, _MOST_STATEMENTS = 200, 1000
_NEAR = 3  # lines
# A line with none of these is prose, or a program's output.
_CODE_WORDS = (
    *("=", "\\", "--", "$", "{", "[", "environ", '": ', "-m ", " run", "LLM(", "Args(", "Engine(", "unset ", "export "),
    *("for ", "case ", "if ", "while ", "function "),
    *(f"{name} " for name in SERVERS),
)
_SHELL_STATEMENT = lazy_pattern(
    r"""(?:export|unset|declare|readonly|local|eval)[ ] | [A-Z_][A-Z_0-9]*\+?=
      | \w+\+?=(?:\(|[^\s'"(]*$|"[^"]*"$|'[^']*'$)
      | "?\$\{?[A-Za-z_] | (?:\[\[?|\(\()[ ].*(?:&&|\|\|)
      | (?:if|while|until)[ ](?:[\[!(]|.*;[ ]?(?:then|do)\b) | for[ ](?:\(\(|\w+[ ]in[ ].*[^:]$) | case[ ].*[ ]in$
      | function[ ]\w+ | \w+[ ]?\(\)[ ]?\{""",
    re.VERBOSE,
)
# An item of a YAML list or of an array that was pasted in part: - "NCCL_DEBUG=INFO"
_LISTED_VARIABLE = lazy_pattern(
    rf"""(?:[-*] )?["'`]?(?P<name>{introductions.ENGINE_VARIABLE})=(?P<value>[^\s"'`$]*)["'`]?,?"""
)
_IN_A_LIST = lazy_pattern(rf"""["'](?:serve|(?:dynamo\.)?(?:{ANY_SERVER})[\w.]*)["']""")
# Programs print these: a dump's packages, argparse's usage, and SGLang's hint at its newer command.
_PRINTED = lazy_pattern(r"\[pip|\[conda\]|usage: .*\[-h\]|Example: sglang serve --model-path <model>")
_START_OF_A_LIST = lazy_pattern(r"""\[(?=\s*(?:$|["']|sys\.executable))""")
_FLAGS_ALONE = lazy_pattern(
    r"""(?:[-*] `?|CMD |[\w.]+ ?\+= ?|[\w.]+\.(?:extend|append)\()?\[?f?["']? ?(?:--|(?<=["'])-)[a-z]"""
)


class Found(NamedTuple):
    """A launch, and the container that it ran in."""

    launch: Launch
    container: Container | None = None


@dataclass
class Launches:
    """The launches that a report shows were run, and the settings that it only mentions."""

    run: list[Found] = field(default_factory=list)
    mentioned: dict[str, Fact] = field(default_factory=dict)


def read_launches(lines: Sequence[Line], posts: set[int]) -> Launches:
    """Find the launch commands and the mentioned settings in a report's lines.

    `posts` are those that describe the failing run. In any other post, a setting counts only as mentioned.
    """
    return _Reader(as_shell([line for line in lines if not line.record and not line.process]), posts).read()


class _Reader:
    def __init__(self, lines: Sequence[Line], posts: set[int]) -> None:
        self._lines, self._posts, self._position = lines, posts, 0
        # People list their variables bare, with `export` left out.
        self._shell = Shell(always_exported=introductions.ENGINE_VARIABLE)
        self._python = PythonScript()
        self._finder, self._introduction = StartFinder(), introductions.Introduction()
        self._written: list[Found] = []
        self._doubtful: list[Found] = []  # these count only where no other launch is shown
        self._mentioned: dict[str, Fact] = {}
        self._last: tuple[list[Found], int] | None = None  # the list that has the last launch, and where that ends
        self._assigned_at: dict[str, Line] = {}
        self._statements, self._has_lists, self._names_two_engines = 0, False, False

    def read(self) -> Launches:
        index = LineIndex([line.text for line in self._lines])
        maybe_code = set(index.holding(_CODE_WORDS))
        blocks = {block.start: block for block in pasted_yaml.yaml_blocks(self._lines, index.holding(pasted_yaml.KEYS))}
        self._has_lists = bool(_IN_A_LIST.search(index.whole))
        lowered = index.whole.lower()
        self._names_two_engines = sum(name in lowered for name in SERVERS) > 1
        while self._position < len(self._lines):
            line, position = self._lines[self._position], self._position
            text = line.text.strip()
            if position in blocks and self._yaml(blocks[position]):
                continue
            self._position += 1
            if text.startswith("```") and not ANY_COMMAND.search(text):
                self._last = None
            elif position in maybe_code or self._shell.has_function(text.partition(" ")[0]):
                self._line(dataclasses.replace(line, text=without_prompt(text)))
            elif text:
                self._sentence(text)
        return self._result()

    def _result(self) -> Launches:
        self._launched(self._finder.in_commands(self._shell.run_uncalled()), self._written)
        run = self._written or self._doubtful or self._in_variables()
        exported = self._shell.exported
        if run:
            used = {name for launch, _ in run for name in launch.settings}
            unused = {name: fact for name, fact in exported.items() if is_variable(name) and name not in used}
            return Launches(run, unused | self._mentioned)
        container = self._finder.entered
        if container and container.image:
            exported = {**container.variables, IMAGE: container.image.fact, **exported}
        settings = {name: fact for name, fact in exported.items() if is_variable(name) or name == IMAGE}
        run = [Found(Launch("variables", settings, next(iter(settings.values())).place), container)] if settings else []
        return Launches(run, self._mentioned)

    def _in_variables(self) -> list[Found]:
        """A script may build its command in a variable, and the paste lack the line that runs it."""
        for name, value in self._shell.variables.items():
            text = " ".join("".join(piece.text for piece in item) for item in value)
            if name in self._assigned_at and ENGINE_COMMAND.search(text):
                self._launched(starts_in_script(text, self._assigned_at[name].place), self._doubtful)
        return self._doubtful

    def _following(self, line: Line) -> list[Line]:
        """Return a line and those after it, up to a fence or the end of its post."""
        lines = [line]
        for later in self._lines[self._position : self._position + MOST_LINES]:
            text, fence, _ = later.text.partition("```")
            if (later.post, later.source) != (line.post, line.source) or (fence and not text.strip()):
                break
            lines.append(dataclasses.replace(later, text=text) if fence else later)
            if fence:
                break
        return lines

    def _line(self, line: Line) -> None:
        text = line.text
        if not text or _PRINTED.match(text) or self._python_line(line):
            return
        has_command = ANY_COMMAND.search(text)
        is_shell = bool(_SHELL_STATEMENT.match(text)) or self._shell.has_function(text.partition(" ")[0])
        if has_command:
            is_shell = is_shell or bool(SHELL_WORD.match(text) and "`" not in text[: has_command.start()])
        elif text.endswith("\\") and not _FLAGS_ALONE.match(text):
            is_shell = not text.startswith("#")
        if is_shell:
            self._statement(self._following(line), self._written)
        elif listed := _LISTED_VARIABLE.fullmatch(text):
            self._export(listed["name"], Fact(listed["value"], line.place), line)
        elif _FLAGS_ALONE.match(text) and self._last:
            self._loose_flags(line)
        else:
            self._prose(line)

    def _counts(self, line: Line) -> bool:
        return line.post in self._posts and not self._introduction.suggests

    def _export(self, name: str, value: Fact, line: Line) -> None:
        if self._counts(line):
            self._shell.exported[name] = value
        else:
            self._mentioned.setdefault(name, value)

    def _prose(self, line: Line) -> None:
        text = line.text
        for mention in introductions.MENTION.finditer(text):
            self._mentioned.setdefault(mention["name"], Fact(mention["value"], line.place))
        is_commented_out = text.startswith("#") and text.endswith("\\") and self._below().startswith("#")
        has_command = ANY_COMMAND.search(text) and not text.endswith("?") and not is_commented_out
        start = self._position
        for quoted in commands_in_prose(self._following(line)) if has_command else ():
            self._position = start
            self._introduction.add(quoted.clause)
            # A `#` is a root shell's prompt as often as it starts a comment.
            into = self._written if quoted.is_marked and not text.startswith("#") else self._doubtful
            if quoted.is_marked or any(re.search(r"(?<!\S)-(?!m )", line.text) for line in quoted.lines[:2]):
                self._statement(quoted.lines, into, whole=quoted.is_closed)
        if not has_command:
            self._sentence(text)

    def _sentence(self, text: str) -> None:
        self._introduction.add(text)
        if text[0].isupper() or text.startswith(("##", "**")):  # flags below it are its own, and not the last launch's
            self._last = None

    def _below(self) -> str:
        return self._lines[self._position].text.strip() if self._position < len(self._lines) else ""

    def _statement(self, lines: list[Line], into: list[Found], *, whole: bool = False) -> None:
        """Follow the statement that starts in the first of these lines or, with `whole`, all of them."""
        self._statements += 1
        if self._statements > _MOST_STATEMENTS * (2 if ANY_COMMAND.search(lines[0].text) else 1):
            return
        counts, exported = self._counts(lines[0]), self._shell.exported
        if not counts:
            self._shell.exported = {}
        commands: list[Command] = []
        end = 0
        while end == 0 or (whole and end < len(lines)):
            statement, end = take_statement(lines, end)
            commands += self._shell.run(statement)
        self._position += end - 1
        if assigned := re.match(r"(?:\w+ (?:-\w )?)?(\w+)=", lines[0].text):
            self._assigned_at.setdefault(assigned[1], lines[0])
        idle = len(self._finder.idle_containers)
        starts = self._finder.in_commands(commands)
        if not counts:
            self._mentioned = self._shell.exported | self._mentioned
            self._shell.exported = exported
            del self._finder.idle_containers[idle:]
        if commands and not starts and end == 1 and not ANY_COMMAND.search(lines[0].text):
            self._prose(lines[0])  # "NCCL_DEBUG=INFO shows nothing"
        self._launched(starts, into, lines[0])

    def _yaml(self, block: pasted_yaml.Block) -> bool:
        """Read a block's containers, and return whether it has a launch. If not, its lines are read one by one."""
        first, lines = self._lines[block.start], self._lines[block.start : block.end]
        starts = self._finder.in_containers(block.containers or ())
        if starts:
            self._position = block.end
            self._launched(starts, self._written, first)
        elif block.containers is None and (named := re.search(ANY_SERVER, " ".join(line.text for line in lines))):
            unread = (f"the YAML from line {first.number} on",)
            self._add(Found(Launch(f"{named[0]} serve", {}, first.place, unread=unread)), self._doubtful, first)
        return bool(starts)

    def _python_line(self, line: Line) -> bool:
        text = line.text
        if variables := self._python.variables_set_by(line):
            for name, value in variables.items():
                self._export(name, value, line)
            return True
        call = ENGINE_CALL.fullmatch(text)
        above = self._lines[self._position - 2].text.strip() if self._position > 1 else ""
        if above.startswith('File "'):  # a traceback echoes only the first line of a call
            return True
        if call:
            launch, taken = self._python.read_call(call["call"], line, self._following(line)[1:])
            self._position += taken
            variables = {name: fact for name, fact in self._shell.exported.items() if is_variable(name)}
            self._add(Found(dataclasses.replace(launch, settings=variables | launch.settings)), self._written, line)
            return True
        if (self._has_lists or ANY_COMMAND.search(text)) and (bracket := _START_OF_A_LIST.search(text)):
            words, taken = self._python.read_list(text[bracket.start() :], line, self._following(line)[1:])
            if starts := self._finder.in_commands([Command(words, dict(self._shell.exported))] if words else []):
                self._position += taken
                self._launched(starts, self._written, line)
                return True
        return self._python.assign(text, line) and not ANY_COMMAND.search(text)

    def _launched(self, starts: Sequence[Start], into: list[Found], line: Line | None = None) -> None:
        for start in starts:
            if start.arguments or start.unread or start.container:
                self._add(Found(dataclasses.replace(start.launch(), flags=None), start.container), into, line)

    def _add(self, found: Found, into: list[Found], line: Line | None) -> None:
        self._last = None
        if line and not self._counts(line):
            self._mentioned |= {name: fact for name, fact in found.launch.settings.items() if is_variable(name)}
            return
        # What worked with the other engine is a comparison.
        if self._introduction.only_worked_before and self._names_two_engines:
            return
        has_a_value = any(fact.value for name, fact in found.launch.settings.items() if name.islower())
        if self._introduction.only_worked_before or not has_a_value:
            into = self._doubtful
        if len(into) < _MOST_LAUNCHES:
            into.append(found)
            self._last = into, self._position

    def _loose_flags(self, line: Line) -> None:
        """Flags that stand alone soon after a launch may be its own, so the launch is not known to be whole."""
        assert self._last
        into, end = self._last
        launch, container = into[-1]
        if self._position - end <= _NEAR:
            part = f"the flags on line {line.number}"
            unread = (
                launch.unread if launch.unread[-1:] and "the flags on" in launch.unread[-1] else (*launch.unread, part)
            )
            into[-1] = Found(dataclasses.replace(launch, unread=unread), container)
            self._last = (into, self._position)
        self._introduction.add(line.text)
