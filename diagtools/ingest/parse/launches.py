"""Find how the engine was started, and tell that from what was only suggested.

>>> lines = [Line("report", 1, "export NCCL_DEBUG=INFO"), Line("report", 2, "(env) ann@box:~$ vllm serve org/m -tp 4")]
>>> (launch,) = read_launches(lines, posts={0}).run
>>> launch.command, {name: fact.value for name, fact in launch.settings.items()}
('vllm serve', {'NCCL_DEBUG': 'INFO', 'model': 'org/m', 'tensor_parallel_size': '4'})
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from diagtools.engines.registry import SERVERS
from diagtools.facts.fact import Fact, Place
from diagtools.facts.launch import Launch
from diagtools.ingest.parse import prose
from diagtools.ingest.parse.python_code import ENGINE_CALL, ENVIRON, PythonScript
from diagtools.ingest.parse.report_lines import Line
from diagtools.ingest.parse.shell import Shell, assignment, split_words
from diagtools.ingest.parse.shell_command import ENGINE_COMMAND, IMAGE, read_command
from diagtools.util.line_index import LineIndex

_MAX_COMMAND_LINES = 120
_MAX_LAUNCHES = 200
_PROMPT = re.compile(
    r"(?:\([\w.-]+\) )?"  # (env)
    r"(?:\[?[\w.-]{1,40}@[^$#]{1,200}[$#]"  # ann@box:~$
    r"|\$|%|!|>>>|\.\.\.(?= )) ?"  # a bare prompt of a shell, a notebook or Python
)
_WRAPPERS = {"env", "exec", "nohup", "sudo", "time", "uv", "uvx", "srun", "nsys", "numactl", "bash", "sh", "setsid"}
# Any other line is prose, or a program's output.
_CODE_WORDS = ("=", "\\", *(f"{name} " for name in SERVERS), "-m ", " run", "LLM(", "Args(", "Engine(", "unset ")
_CONTROL_WORDS = ("if ", "elif ", "else", "fi", "case ", "esac", "for ", "then", "do")
# An item of a shell array or a YAML list: - "NCCL_DEBUG=INFO"
_ARRAY_ITEM = re.compile(rf"""(?:- )?["']?(?P<name>{prose.ENGINE_VARIABLE})=(?P<value>.*?)["']?,?""")


@dataclass
class Launches:
    """The launches that a report shows were run, and the settings that it only mentions."""

    run: list[Launch] = field(default_factory=list)
    mentioned: dict[str, Fact] = field(default_factory=dict)


def read_launches(lines: Sequence[Line], posts: set[int]) -> Launches:
    """Find the launch commands and the mentioned settings in a report's lines.

    `posts` are those that describe the failing run. In any other post, a setting counts only as mentioned.
    """
    script = _Script([line for line in lines if not line.record and not line.process], posts)
    script.read()
    return script.found


class _Script:
    def __init__(self, lines: Sequence[Line], posts: set[int]) -> None:
        self.found = Launches()
        self._lines, self._posts, self._position = lines, posts, 0
        self._shell = Shell()
        self._python = PythonScript()
        self._exported: dict[str, Fact] = {}
        self._unused_exports = False
        self._suggested = False
        self._sentences: list[str] = []  # those since `_suggested` was last worked out

    def read(self) -> None:
        maybe_code = set(LineIndex([line.text for line in self._lines]).holding(_CODE_WORDS))
        while self._position < len(self._lines):
            line = self._lines[self._position]
            self._position += 1
            text = line.text.strip()
            if self._position - 1 not in maybe_code and not text.startswith(_CONTROL_WORDS):
                if text and not text.startswith("```"):
                    self._sentences.append(text)
                continue
            if prompt := _PROMPT.match(text):
                text = text[prompt.end() :]
            if not text or text.startswith(("```", "[pip", "[conda]")):
                continue
            if not (self._python_line(line, text) or self._shell_line(line, text)):
                self._prose(line, text)
        if self._unused_exports and self.found.run:
            self.found.mentioned.update(self._exported)
        elif self._unused_exports:
            self.found.run.append(Launch("variables", self._exported, next(iter(self._exported.values())).place))

    def _counts(self, line: Line) -> bool:
        verdicts = (prose.suggests(text) for text in reversed(self._sentences))
        self._suggested = next((verdict for verdict in verdicts if verdict is not None), self._suggested)
        self._sentences = []
        return line.post in self._posts and not self._suggested

    def _prose(self, line: Line, text: str) -> None:
        for mention in prose.MENTION.finditer(text):
            self.found.mentioned.setdefault(mention["name"], Fact(mention["value"], line.place))
        self._sentences.append(text)
        if command := prose.inline_command(text):
            self._launched(read_command([(command, line.place)], self._shell), line)

    def _launched(self, launch: Launch | None, line: Line) -> None:
        if launch is None or self._shell.running is False:
            return
        if not self._counts(line):
            self.found.mentioned.update({n: fact for n, fact in launch.settings.items() if n.isupper()})
        elif (launch.settings or self._exported) and len(self.found.run) < _MAX_LAUNCHES:
            inherited = {} if IMAGE in launch.settings else self._exported
            self.found.run.append(Launch(launch.command, {**inherited, **launch.settings}, launch.place))
            self._unused_exports = False

    def _export(self, name: str, value: Fact, line: Line) -> None:
        if not self._counts(line):
            self.found.mentioned.setdefault(name, value)
        elif self._shell.running is not False:
            self._exported[name], self._unused_exports = value, True

    def _python_line(self, line: Line, text: str) -> bool:
        if environ := ENVIRON.fullmatch(text):
            self._export(environ["name"], self._python.value(environ["value"], line), line)
            return True
        call = ENGINE_CALL.fullmatch(text)
        above = self._lines[self._position - 2].text.strip() if self._position > 1 else ""
        if call and not above.startswith('File "'):  # a traceback echoes only the first line of a call
            following = self._lines[self._position : self._position + _MAX_COMMAND_LINES]
            launch, taken = self._python.read_call(call["call"], line, following)
            self._position += taken
            self._launched(launch, line)
            return True
        return self._python.assign(text, line)

    def _shell_line(self, line: Line, text: str) -> bool:
        if text.startswith("#"):
            return False
        command = ENGINE_COMMAND.search(text)
        if text.endswith("\\") or (command and _only_wrappers(text[: command.start()])):
            parts = self._command_lines(line, text)
            if ENGINE_COMMAND.search(" ".join(part for part, _ in parts)):
                self._assignments_before(line, parts)
                self._launched(read_command(parts, self._shell), line)
            return True
        if text[0] in "\"'-" and (item := _ARRAY_ITEM.fullmatch(text)):
            self._export(item["name"], self._shell.expand(item["value"].replace('\\"', '"'), line.place), line)
            return True
        if command:
            return False
        # Every statement is followed, even after one that is not understood.
        understood = [self._statement(line, part.strip()) for part in re.split(r";|&&", text)]
        return all(understood)

    def _assignments_before(self, line: Line, parts: list[tuple[str, Place]]) -> None:
        """Follow `TP=2; vllm serve ... -tp $TP`."""
        text, place = parts[0]
        found = ENGINE_COMMAND.search(text)
        if found is None:
            return
        *statements, command = re.split(r";|&&", text[: found.start()])
        for statement in statements:
            self._statement(line, statement.strip())
        parts[0] = (command + text[found.start() :], place)

    def _statement(self, line: Line, statement: str) -> bool:
        statement = self._shell.follow_control(statement)
        if not re.match(r"(?:export |unset |\w+=)", statement):
            return not statement
        words = split_words(statement)
        if words[0] == "unset":
            for name in words[1:]:
                self._export(name, Fact(None, line.place, note="the script unsets it", gap="absent"), line)
            return True
        is_export = words[0] == "export"
        if is_export:
            words = words[1:]
        pairs = [assignment(word) for word in words]
        if "$(" in statement and pairs and pairs[0]:
            pairs = [(pairs[0][0], "$(...)")]
        if not all(pairs):
            return False
        for name, value in filter(None, pairs):
            self._shell.assign(name, value, line.place)
            # People list their variables bare, with `export` left out.
            if name in self._shell.variables and (is_export or re.fullmatch(prose.ENGINE_VARIABLE, name)):
                self._export(name, self._shell.variables[name], line)
        return True

    def _command_lines(self, line: Line, text: str) -> list[tuple[str, Place]]:
        """A command goes on after a backslash, inside a quote or an array, and where the backslashes were lost."""
        parts = [(re.sub(r"^\w+\+?=\(", "", text), line.place)]
        while self._position < len(self._lines) and len(parts) < _MAX_COMMAND_LINES:
            following = self._lines[self._position]
            text, last = following.text.strip(), parts[-1][0]
            quoted = sum(part.count("'") for part, _ in parts) % 2 and "{" in "".join(part for part, _ in parts)
            awaits_model = last.endswith(" serve") and len(text.split()) == 1
            goes_on = last.endswith("\\") or quoted or awaits_model or re.match(r"""(?:# ?)?["']?--?[A-Za-z]""", text)
            if text.startswith("```") or not goes_on:
                break
            self._position += 1
            if text and not text.startswith("#"):
                parts.append((text, following.place))
        return [(part.removesuffix("\\"), place) for part, place in parts]


def _only_wrappers(before: str) -> bool:
    """Whether the words before a command are shell, not a sentence about it."""
    words = re.split(r";|&&", re.sub(r"^\w+\+?=\(", "", before))[-1].split()
    return "`" not in before and (
        not words or "=" in words[0] or words[0] in _WRAPPERS or bool(re.search(r"python[\d.]*$|/$", words[0]))
    )
