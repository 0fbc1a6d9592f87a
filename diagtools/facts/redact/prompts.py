"""What a server's users wrote to it, and what it answered. It may hold anything, so all of it goes."""

from __future__ import annotations

from collections.abc import Iterator

from diagtools.facts.redact.finder import ALIAS, Finder, Span, span_of
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.unescaped import Reading
from diagtools.facts.redact.value_bounds import text_before
from diagtools.facts.redact.vocabulary import is_known

# An error's own text stands under other names: message, detail, and an HTTP response's `.text`.
_NAME = (
    r"(?<![a-z])(?<!\.)(?i:prompts?|text|content|quer(?:y|ies)|questions?|inputs?|input_value|instructions?"
    r"|completion|answer|transcript|user[_ ]message|documents?)(?:_?\d)?"
)
_LINK = r"""\\*["']?(?:[ ]?[:=][ ]?|(?<=prompt)[ ](?=["']))"""
_QUOTED = Finder(
    "prompt: 'Call Ann'",
    rf"""{_NAME}{_LINK}\[?[bfr]?(?=\\*["'“])""",
    *("prompt", "text", "content", "quer", "question", "input", "instruction", "completion[\"'\\\\:=]", "answer"),
    *("transcript", "user.message", "document"),
)
_BARE = Finder(
    "Prompt: call Ann today",
    r"""(?<![a-z])(?i:prompt|query|question|user[_ ](?:message|input))(?:[ ]was)?[:=][ ]?"""
    r"""(?P<text>[^\s"'\[{<][^\n\0]*)""",
    *("prompt", "quer", "question", "user.(?:message|input)"),
)
# They are decoded as easily as they were encoded.
_TOKENS = Finder(
    "prompt_token_ids: [1, 2, 3, 4]",
    r"""(?:(?:prompt|output)_token_ids|input_ids|output_ids)["']?[:=] ?\[+(?P<text>\d+(?:, ?(?:\d+|\.\.\.)){3,})""",
    "_ids",
)
_CLOSING = {"“": "”"}
_PERSONAL = (
    r"\b(?:I(?:'m| am| have| need| want)|[Mm]y|me|[Oo]ur|Dear|Hi|Hello|Mrs?|Ms|Dr"
    r"|Summari[sz]e|Translate|Write an?|Draft an?|You are an?|What is|How do)\b(?![-_/=])"
)


def prompts(reading: Reading) -> Iterator[Span]:
    """Yield the prompts and answers that a text logs.

    >>> [span.value for span in prompts(Reading("Received request 7: prompt: 'Call Ann', params: n=1"))]
    ['Call Ann']
    """
    text, hidden_up_to = reading.text, 0
    for match in _QUOTED.matches(reading):
        if match.start() >= hidden_up_to:
            for start, end in _strings_at(text, match.end()):
                hidden_up_to = end
                if is_a_phrase(text[start:end]):
                    yield Span(start, end, "text", text[start:end])
    for match in _BARE.matches(reading):
        said = match["text"].rstrip()
        # "Invalid prompt: it must be a string" is an error's text, and `prompt=prompt, n=1` is code.
        starts_a_field = text_before(text, match.start(), 2).strip(" ") in ("", "\n", "]", ":", "|")
        is_a_sentence = compiled(r"[^\s=,()]+,? [^\s=]+ [^\s=]+(?: |$)").match(said)
        if (starts_a_field and is_a_sentence) or is_someones_words(said):
            yield Span(match.start("text"), match.start("text") + len(said), "text", said)
    yield from (span_of(match, "text", "text") for match in _TOKENS.matches(reading))


def is_a_phrase(text: str) -> bool:
    """Return whether a text is more than one word. Chinese and Japanese have no spaces."""
    return bool(compiled(r"[^\W\d][^\s]*\s+\S|[\u3040-\u9fff\uac00-\ud7af]{2}").search(ALIAS.sub("x", text)))


def is_someones_words(text: str) -> bool:
    """Return whether a text reads as a person's words, and not as a program's.

    >>> is_someones_words("my invoice is late"), is_someones_words("the prompt is too long")
    (True, False)
    """
    text = text[:2000]
    if not is_a_phrase(text):
        return False
    strange = [word for word in compiled(r"(?<![\w./-])[^\W\d_]{3,}(?![\w/(-])").findall(text) if not is_known(word)]
    return len(strange) > 1 or not "".join(strange).isascii() or bool(compiled(_PERSONAL).search(text))


def _strings_at(text: str, at: int) -> Iterator[tuple[int, int]]:
    """Yield the inside of the string at `at`, and of those that follow it in a list. One that is cut ends its line."""
    is_a_list = text[at - 1] == "["
    while opening := compiled(r"""(\\*)("{3}|'{3}|["'“])""").match(text, at):
        quote = opening[1] + _CLOSING.get(opening[2], opening[2])
        closing = compiled(rf"(?<!\\){quote.replace(chr(92), chr(92) * 2)}(?!\w)|\0" + ("|\n" * (len(opening[2]) < 3)))
        found = closing.search(text, opening.end())
        yield opening.end(), found.start() if found else len(text)
        following = compiled(r", ?").match(text, found.end()) if found and is_a_list else None
        if following is None:
            return
        at = following.end()
