"""How the engine was started."""

from __future__ import annotations

from dataclasses import dataclass, field

from diagtools.facts.fact import UNKNOWN, Fact, Place
from diagtools.util.text import at_most, code, listing

# The value of a setting that is known not to be given. It is the same in every release that has the setting.
DEFAULTS = {
    "tensor_parallel_size": "1",
    "data_parallel_size": "1",
    "pipeline_parallel_size": "1",
    "VLLM_USE_FLASHINFER_MOE_FP4": "0",
    "VLLM_USE_FLASHINFER_MOE_FP8": "0",
}
IMAGE = "image"  # the name under which a launch keeps its container's image
SERVER_COMMANDS = (" serve", ".api_server", ".launch_server")  # how they end
NO_VALUE = "the command gives it no value"


@dataclass(frozen=True)
class Launch:
    """One start of the engine: its command and its settings.

    Environment variables keep their names. Options are snake_case, and nested ones are dotted.
    """

    command: str
    settings: dict[str, Fact] = field(default_factory=dict)
    place: Place | None = None
    whole: bool = False  # every flag and variable is known, which is never so of a pasted report
    flags: tuple[str, ...] | None = None  # as they were typed, without their values; only `check` keeps them
    unread: tuple[str, ...] = ()  # a phrase for each part that was not understood or is not shown, and may hold flags

    @property
    def image(self) -> str:
        """The name of its container's image, or nothing if that is not known."""
        return self.settings.get(IMAGE, UNKNOWN).value or ""

    @property
    def unread_sentence(self) -> str | None:
        """The sentence that names the parts that were not understood, if there are any."""
        if not self.unread:
            return None
        named = at_most(4, self.unread)
        return f"Part of the launch was not understood or is not shown: {listing(named)}. It may set anything."


def is_a_server(command: str) -> bool:
    """Return whether a launch's command starts a server, and so takes the flags that the release tables list."""
    return command.endswith(SERVER_COMMANDS) or "dynamo." in command


def is_variable(name: str) -> bool:
    """Return whether a setting is an environment variable, such as `NCCL_DEBUG` or `RAY_CGRAPH_get_timeout`."""
    return name.partition("_")[0].isupper() or name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def flag_of(name: str) -> str:
    """Return an option's name as a flag, and a variable's as it is."""
    head, dot, tail = name.partition(".")
    return name if is_variable(name) else f"--{head.replace('_', '-')}{dot}{tail}"


def change_in_words(change: str | None, limit: int = 240) -> str:
    """Return a change to a launch as Markdown, with its setting as code.

    >>> change_in_words("without --enforce-eager")
    'without `--enforce-eager`'
    """
    word, _, setting = (change or "").partition(" ")
    if word in ("with", "without") and setting:
        return f"{word} {code(setting, limit)}"
    return f"with {code(change, limit)}"
