"""Follow a pasted shell script far enough to know its variables. Nothing is run.

>>> shell, place = Shell(), Place("script", 1)
>>> shell.assign("TP", "4", place)
>>> shell.expand("${TP:-8}", place).value
'4'
>>> shell.follow_control('if [ "$TP" = 1 ]'), shell.running
('', False)
"""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field

from diagtools.facts.fact import Fact, Place
from diagtools.util.text import code

_REFERENCE = re.compile(
    r"\$(?:\{(?P<braced>\w+)"  # ${NAME}
    r"(?::?[-=][^}$]{0,400}|\[[@*]\])?\}"  # ${NAME:-default}, ${NAME[@]}
    r"|(?P<bare>\w+))"  # $NAME
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_TEST = re.compile(
    r"[(\[]{1,2} *"  # [, [[ or ((
    r'"?\$?\{?(?P<name>\w+)\}?"?'  # "${NAME}"
    r" +(?P<operator>==?|!=|-eq|-ne) +"
    r'"?(?P<value>[\w.-]+)"?'
    r" *[)\]]{1,2}"
)
_MAX_VALUE = 4096
_DEEPEST = 50


def split_words(text: str) -> list[str]:
    """Split a command into words as a shell does, or at its spaces if a quote is left open."""
    try:
        return shlex.split(text, comments=True)
    except ValueError:  # a quote left open by a cut paste
        return [word.strip("\"'") for word in text.split()]


def assignment(word: str) -> tuple[str, str] | None:
    """Return the name and the value in a word such as `TP=4`, or None if it is not an assignment."""
    match = _ASSIGNMENT.fullmatch(word)
    return (match[1], match[2]) if match else None


@dataclass
class Shell:
    """The state of a shell script as far as it has been read: its variables and its open `if` and `case` blocks."""

    variables: dict[str, Fact] = field(default_factory=dict)
    # For each open block: whether its current branch runs, and whether an earlier one did. None is unknown.
    _blocks: list[tuple[bool | None, bool | None]] = field(default_factory=list)

    @property
    def running(self) -> bool | None:
        """Whether the current line of the script runs, or None if that is unknown."""
        states = [state for state, _ in self._blocks[-_DEEPEST:]]
        if False in states:
            return False
        return None if None in states else True

    def expand(self, word: str, place: Place) -> Fact:
        """Return a word with its variables replaced, or an unknown fact if the script does not show their values."""
        if "$" not in word:
            return Fact(word, place)
        unknown = Fact(None, place, note=f"it is {code(word, 80)}, whose value is not shown")
        pieces, position = [], 0
        for reference in _REFERENCE.finditer(word):
            known = self.variables.get(reference["braced"] or reference["bare"])
            # A default is no answer: the caller's shell may have set the variable.
            if known is None or known.value is None:
                return unknown
            pieces += [word[position : reference.start()], known.value]
            position = reference.end()
        value = "".join([*pieces, word[position:]])
        if "$" in value or len(value) > _MAX_VALUE:
            return unknown
        return Fact(value, place, "inferred", f"the script gives {code(word, 80)} this value")

    def assign(self, name: str, value: str, place: Place) -> None:
        """Set a variable if the current line runs. If it is unknown whether it runs, the value becomes unknown."""
        if self.running is None:
            self.variables[name] = Fact(None, place, note="it depends on a branch of the script")
        elif self.running:
            self.variables[name] = self.expand(value, place)

    def follow_control(self, statement: str) -> str:
        """Track `if` and loops, and return what is left of the statement."""
        keyword, _, rest = statement.partition(" ")
        if keyword == "if" and rest.startswith(("(", "[", "test ", "!", "command ")):
            result = self._test(rest)
            self._blocks.append((result, result))
        elif keyword in ("elif", "else") and self._blocks:
            taken = self._blocks[-1][1]
            result = self._test(rest) if keyword == "elif" else True
            self._blocks[-1] = _next_branch(taken, result)
            return rest if keyword == "else" else ""
        elif keyword == "case" and rest.endswith(" in"):
            self._blocks.append((None, None))
        elif keyword == "for" and (loop := re.fullmatch(r"(\w+) in [\d\"${].*", rest)):
            self.variables.pop(loop[1], None)
        elif statement in ("fi", "esac"):
            del self._blocks[-1:]
        elif keyword in ("then", "do", "done"):
            return rest
        else:
            return statement
        return ""

    def _test(self, condition: str) -> bool | None:
        test = _TEST.fullmatch(condition.strip())
        known = self.variables.get(test["name"]) if test else None
        if test is None or known is None or known.value is None:
            return None
        if test["operator"] in ("!=", "-ne"):
            return known.value != test["value"]
        return known.value == test["value"]


def _next_branch(taken: bool | None, condition: bool | None) -> tuple[bool | None, bool | None]:
    """Return whether an `elif` or `else` branch runs, and whether any branch so far has. None is unknown."""
    if taken:
        return False, True
    if taken is False:
        return condition, condition
    # An earlier branch may have run.
    if condition is False:
        return False, None
    if condition is True:
        return None, True
    return None, None
