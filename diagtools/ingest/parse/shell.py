"""Follow a pasted shell script far enough to know its variables. Nothing is run."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field

from diagtools.facts.fact import Fact, Place
from diagtools.util.text import code

_REFERENCE = re.compile(r"\$(?:\{(\w+)(?:(:?[-=])([^}$]{0,400})|\[[@*]\])?\}|(\w+))")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_TEST = re.compile(r"""[(\[]{1,2} *"?\$?\{?(\w+)\}?"? +(==?|!=|-eq|-ne) +"?([\w.-]+)"? *[)\]]{1,2}""")
_MAX_VALUE = 4096
_DEEPEST = 50


def split_words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:  # a quote left open by a cut paste
        return [word.strip("\"'") for word in text.split()]


def assignment(word: str) -> tuple[str, str] | None:
    match = _ASSIGNMENT.fullmatch(word)
    return (match[1], match[2]) if match else None


@dataclass
class Shell:
    variables: dict[str, Fact] = field(default_factory=dict)
    # For each open block: whether its current branch runs, and whether an earlier one did. None is unknown.
    _blocks: list[tuple[bool | None, bool | None]] = field(default_factory=list)

    @property
    def running(self) -> bool | None:
        states = [state for state, _ in self._blocks[-_DEEPEST:]]
        return False if False in states else None if None in states else True

    def expand(self, word: str, place: Place) -> Fact:
        if "$" not in word:
            return Fact(word, place)
        unknown = Fact(None, place, note=f"it is {code(word, 80)}, whose value is not shown")
        pieces, position = [], 0
        for reference in _REFERENCE.finditer(word):
            known = self.variables.get(reference[1] or reference[4])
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
            runs = False if taken or result is False else None if None in (taken, result) else True
            self._blocks[-1] = (runs, True if taken or result else None if None in (taken, result) else False)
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
        known = self.variables.get(test[1]) if test else None
        if test is None or known is None or known.value is None:
            return None
        return (known.value == test[3]) == (test[2] in ("=", "==", "-eq"))
