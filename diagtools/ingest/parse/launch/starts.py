"""The starts of an engine among a script's commands, whatever wraps them: `sh -c`, `ssh` or a container.

>>> (start,) = starts_in_script("docker run -e A=1 mine:1 sh -c 'exec vllm serve org/m -tp 2 > log'", COMMAND)
>>> start.name, {name: fact.value for name, fact in start.launch().settings.items()}
('vllm serve', {'A': '1', 'image': 'mine:1', 'model': 'org/m', 'tensor_parallel_size': '2'})
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from diagtools.engines import flags
from diagtools.engines.registry import ANY_SERVER, SERVERS
from diagtools.facts.fact import Fact, Place
from diagtools.facts.launch import IMAGE, Launch, is_a_server, is_variable
from diagtools.ingest.parse.launch.arguments import read_arguments
from diagtools.ingest.parse.launch.command_words import ANY_COMMAND, COMMAND, ENGINE_COMMAND, IS_FLAG, Word
from diagtools.ingest.parse.launch.container import Container
from diagtools.ingest.parse.launch.docker_run import read_docker_run
from diagtools.ingest.parse.launch.shell import Command, Shell
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code

_SCRIPTS_IN_SCRIPTS = 4
_TAKES_A_SCRIPT = lazy_pattern(r"-[a-z]*c")  # -c, -lc, -exc
# These only print a command, or look for its process.
_NAMES_A_COMMAND = ("echo", "printf", "grep", "pgrep", "pkill", "killall", "which", "sed", "awk", "log")


@dataclass(frozen=True)
class Start:
    """One start of an engine, word by word."""

    engine: str
    name: str  # such as `vllm serve`
    place: Place
    arguments: tuple[Word, ...]
    variables: Mapping[str, Fact]
    unread: tuple[str, ...] = ()
    container: Container | None = None

    def launch(self, from_config: Sequence[Word] | None = None) -> Launch:
        """Return its settings. `from_config` are the flags in its `--config` file, if that could be read."""
        server = self.engine if is_a_server(self.name) else None
        typed = read_arguments(self.arguments, server)
        in_file = read_arguments(from_config or (), server)
        unread = [*self.unread, *typed.unread, *in_file.unread]
        if "config" in typed.settings and from_config is None:
            unread.append("the file of `--config`")
        settings = {name: fact for name, fact in self.variables.items() if is_variable(name)}
        if self.container and self.container.image:
            settings[IMAGE] = self.container.image.fact
        settings |= in_file.settings | typed.settings
        typed_flags = tuple(dict.fromkeys([*in_file.flags, *typed.flags]))
        return Launch(self.name, settings, self.place, flags=typed_flags, unread=tuple(dict.fromkeys(unread)))


@dataclass
class StartFinder:
    """Finds the starts in commands, and remembers the containers in which it found none."""

    read_file: Callable[[str], str | None] = lambda path: None  # for `--env-file`
    callers_variables: Mapping[str, Fact] = dataclasses.field(default_factory=dict)  # for `-e NAME`
    idle_containers: list[Container] = dataclasses.field(default_factory=list)

    def in_commands(self, commands: Iterable[Command], depth: int = 0) -> list[Start]:
        """Return each start of an engine in a script's commands."""
        starts: list[Start] = []
        for command in commands:
            if starts and IS_FLAG.match(command.words[0].text):  # a `;`, `&` or a line break has cut the command
                starts[-1] = with_unread(starts[-1], _flags_from(command.words[0]))
            else:
                starts += [with_unread(start, *command.unread) for start in self._in_command(command, depth)]
        return starts if depth else list(map(self._inside_entered, starts))

    @property
    def entered(self) -> Container | None:
        """The engine's container that was started with only a shell. What is typed after that runs inside it."""
        idle = reversed(self.idle_containers)
        return next((container for container in idle if re.search(ANY_SERVER, container.repository)), None)

    def _inside_entered(self, start: Start) -> Start:
        entered = self.entered
        if start.container or entered is None:
            return start
        return dataclasses.replace(start, container=entered, variables={**entered.variables, **start.variables})

    def in_containers(self, containers: Iterable[Container]) -> list[Start]:
        """Return each start in a manifest's containers. Of a group, the leader's stands for the workers'."""
        starts = [start for container in containers for start in self._in_container(container, 0)]
        return [start for start in starts if start.container and not start.container.is_a_worker] or starts

    def _in_container(self, container: Container, depth: int) -> list[Start]:
        words = [*(container.entry_point or ()), *container.arguments]
        starts = self._in_command(Command(words, container.variables), depth) if words else []
        if not starts and container.entry_point is None:
            starts = _by_the_image(container)
        if not starts:
            self.idle_containers.append(container)
        return [dataclasses.replace(start, container=container, place=container.place) for start in starts]

    def _in_command(self, command: Command, depth: int) -> list[Start]:
        words = command.words
        if words[0].program in _NAMES_A_COMMAND or depth > _SCRIPTS_IN_SCRIPTS:
            return []
        if words[0].text == "eval":
            return self._in_script(words[0].part(" ".join(word.text for word in words[1:])), command.variables, depth)
        variables = dict(command.variables)
        for position, word in enumerate(words):
            before = words[position - 1].text if position else ""
            if container := read_docker_run(words, position, {**self.callers_variables, **variables}, self.read_file):
                return self._in_container(container, depth + 1)
            if start := _start_at(words, position, variables):
                return [start]
            if _TAKES_A_SCRIPT.fullmatch(before) and (starts := self._in_script(word, variables, depth)):
                return starts
            if not ANY_COMMAND.search(word.text):
                variables |= _variables_in(word, before)
            elif not _TAKES_A_SCRIPT.fullmatch(before):  # ssh, tmux, `sbatch --wrap=`
                script = word.part(re.sub(r"^--[\w-]+=", "", word.text))
                more = [later for later in words[position + 1 :] if later.text.startswith("--")]
                unread = [_flags_from(more[0])] if more else []
                return [with_unread(start, *unread) for start in self._in_script(script, variables, depth)]
        return []

    def _in_script(self, script: Word, variables: Mapping[str, Fact], depth: int) -> list[Start]:
        return self.in_commands(Shell(variables).run_script(script.text, script.fact.place or COMMAND), depth + 1)


def starts_in_script(script: str, place: Place) -> list[Start]:
    """Return each start of an engine in a script."""
    return StartFinder().in_commands(Shell().run_script(script, place))


def with_unread(start: Start, *parts: str) -> Start:
    """Return the start with more parts that were not understood."""
    return dataclasses.replace(start, unread=(*start.unread, *parts))


def _flags_from(first: Word) -> str:
    return f"the flags from {code(first.text.partition('=')[0], 60)} on"


def _variables_in(word: Word, before: str) -> dict[str, Fact]:
    """Return what a word of `env`, `srun` or `docker exec` does to the variables."""
    if before in ("-u", "--unset") and re.fullmatch(r"[A-Z][A-Z0-9]*_\w+", word.text):
        return {word.text: Fact(None, word.fact.place, note="the command unsets it", gap="absent")}
    text = re.sub(r"^--(?:env|export)=", "", word.text)
    is_a_list = "--export" in (before, word.text[:8])
    pairs = (word.part(part).assignment() for part in (re.split(r",(?=\w+=)", text) if is_a_list else [text]))
    return dict(filter(None, pairs))


def _start_at(words: Sequence[Word], position: int, variables: Mapping[str, Fact]) -> Start | None:
    first = words[position]
    if first.program not in SERVERS and first.text != "-m":
        return None
    found = ENGINE_COMMAND.match(" ".join([first.program, *(word.text for word in words[position + 1 : position + 3])]))
    if found is None:
        return None
    name = " ".join(found[0].split())
    engine = next(engine for engine in SERVERS if engine in name)
    arguments = words[position + len(name.split()) :]
    if name.endswith(".cli.main"):  # the module behind the engine's own program
        return _start_at([first.part(engine), *arguments], 0, variables)
    name = f"python {name}" if first.text == "-m" else name
    return Start(engine, name, words[0].fact.place or COMMAND, tuple(arguments), dict(variables))


def _by_the_image(container: Container) -> list[Start]:
    """vLLM's image starts the server itself. Another image shows that it does by taking that server's flags."""
    repository = container.repository
    typed = [word.text.partition("=")[0] for word in container.arguments if IS_FLAG.match(word.text)]
    takes_flags = any(IS_FLAG.match(word.text) for word in container.arguments[:2])
    is_a_program = bool(container.arguments) and re.fullmatch(
        r"(?:ba|z)?sh|python[\d.]*|sleep|tail", container.arguments[0].program
    )
    if is_a_program or repository.endswith(SERVERS["sglang"].image):
        return []
    start = Start("vllm", "vllm serve", container.place, container.arguments, container.variables)
    if "vllm-openai" in repository or ("vllm" in repository and takes_flags):
        return [start]
    # Such an entry point may add flags of its own.
    fitting = [name for name in SERVERS if len(typed) > 1 and all(flags.is_known(name, flag) for flag in typed)]
    if takes_flags and len(fitting) == 1:
        unread = ("the image's entry point",)
        return [dataclasses.replace(start, engine=fitting[0], name=f"{fitting[0]} serve", unread=unread)]
    return []
