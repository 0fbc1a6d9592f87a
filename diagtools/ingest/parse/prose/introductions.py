"""What a sentence says of the code that it introduces."""

from __future__ import annotations

import re

from diagtools.engines.registry import ANY_SERVER
from diagtools.util.lazy_pattern import lazy_pattern

ENGINE_VARIABLE = r"(?:VLLM|SGLANG|SGL|FLASHINFER|NCCL|GLOO|CUDA|TORCH|PYTORCH|HF)_[A-Z0-9_]+"
MENTION = lazy_pattern(rf"\b(?P<name>{ENGINE_VARIABLE})=(?P<value>[\w.,:/+-]*\w)")

# These phrases are matched in English only.
_NOT_THE_FAILING_RUN = lazy_pattern(
    r"\b(?:could|can|would) you\b"  # a request
    r"|\byou (?:can|could|should|may|might)\b(?! (?:use|run) the following| see| reproduce)"  # advice
    r"|\bplease try\b|^try \w"
    r"|work[- ]?around"
    r"|\bworks\b|\bworked\b|\bworking (?:command|config)"  # a run that worked
    r"|goes away|\bfix(?:es|ed)? (?:it|this|by)\b"  # a fix
    r"|\bsuggest"
    r"|\bno (?:error|crash|problem)|\bruns fine|\bfine\)"
    r"|\bshould i (?:set|use|try|add|pass|run)\b|\bhave(?:n't| not) (?:tried|set)",  # not tried yet
    re.IGNORECASE,
)
# What worked at another time or on another release is the run that fails now.
_ANOTHER_TIME = lazy_pattern(
    rf"""\b(?: before | previous(?:ly)? | earlier | until | yesterday | older | no[ ]longer | used[ ]to
             | last[ ](?:week|month) | (?:old|last|prior)[ ](?:version|release|image|build|nightly) | downgrad\w+ )\b
       | (?: \bv | (?:{ANY_SERVER}|version|release|image|tag)\W{{1,3}} ) \d+\.\d | (?<![\w.])\d\.\d+\.\d""",
    re.IGNORECASE | re.VERBOSE,
)
_WORKED = lazy_pattern(r"\bwork(?:s|ed)\b|\bruns fine|\bno (?:error|crash|problem)", re.IGNORECASE)
_FAILS = lazy_pattern(
    r"\bfail|\bcrash(?<!no crash)|\bdies\b|\bbreaks\b|\bhangs\b|\bstuck\b"
    r"|\breproduc|\bnot work"
    r"|\berror(?<!no error)(?! goes)",  # but not "the error goes away"
    re.IGNORECASE,
)


def worked_before(text: str) -> bool:
    """Return whether a sentence says that something worked at another time or on another release."""
    return bool(_WORKED.search(text) and _ANOTHER_TIME.search(text))


def suggests(text: str) -> bool | None:
    """Return whether a sentence introduces a suggestion or a run that worked, or None if it does not say.

    >>> suggests("Could you try this?"), suggests("It works with one GPU, but this fails:")
    (True, False)
    >>> suggests("This worked on vLLM 0.10:"), suggests("and then")
    (False, None)
    """
    if worked_before(text):
        text = _WORKED.sub("fails", text)
    hedge = max((match.end() for match in _NOT_THE_FAILING_RUN.finditer(text)), default=-1)
    failure = max((match.end() for match in _FAILS.finditer(text)), default=-1)
    if hedge >= 0:
        # In "it works with X, but this fails:", the last verdict is the one that introduces the code.
        return hedge > failure or bool(re.search("work[- ]?around|you try", text, re.IGNORECASE))
    starts_a_sentence = text[0].isupper() or text.startswith("vLLM")
    new_subject = text.startswith("##") or (starts_a_sentence and (text[-1] in ".:?" or text.count(" ") > 6))
    return False if failure >= 0 or new_subject else None


class Introduction:
    """What the sentences so far say of the code that follows them. The last that says anything decides."""

    def __init__(self) -> None:
        self._unjudged: list[str] = []  # most introduce no code, so they are judged only when asked
        self._suggests, self._deciding = False, ""

    def add(self, sentence: str) -> None:
        """Take in one more line of prose."""
        if sentence.strip():
            self._unjudged.append(sentence.strip())

    @property
    def suggests(self) -> bool:
        """Whether the code is a suggestion, or a run that works."""
        for sentence in reversed(self._unjudged):
            if (verdict := suggests(sentence)) is not None:
                self._suggests, self._deciding = verdict, sentence
                break
        self._unjudged = []
        return self._suggests

    @property
    def only_worked_before(self) -> bool:
        """Whether all that is said of the code is that it worked on another release."""
        return not self.suggests and worked_before(self._deciding) and not _FAILS.search(self._deciding)
