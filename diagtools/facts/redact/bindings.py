"""Find values by their names: a name, a link such as `=` or a flag's space, and the value that follows."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.facts.redact import name_meanings, value_looks
from diagtools.facts.redact.finder import ALIAS, Span
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.name_meanings import Certainty, Meaning, meaning_of
from diagtools.facts.redact.personal import names_in
from diagtools.facts.redact.unescaped import Reading
from diagtools.facts.redact.value_bounds import (
    Value,
    line_before,
    lines_below,
    start_of_next_line,
    strings_in_brackets,
    text_before,
    value_at,
)

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_CHINESE_NAMES = "密码|密钥|秘钥|口令|令牌"

# Each of these starts where the name ends.
_SIGN = r"""(?x)
    ["'`*\]]{0,4}
    (?: [ ][(\[] [^()\[\]\n]{0,40} [)\]] )?                    # Token (read only): ...
    (?: :[ ]?[A-Za-z][\w.\[\], |]{0,40}?(?=[ ]=[ ])            # api_key: str | None = ...
      | :[ ]?str(?==)                                          # api_key:str=...
      | [ ]string(?=[ ]=)                                      # apiKey string = ...
    )?
    [ \t]{0,80}
    (?P<sign> [:?+]=
            | :-(?=[^\s}]{1,400}\})                            # ${TOKEN:-...}
            | => | -> | =(?!=) | :(?!:) | \uff1a
            | >(?=[^<>\n]{1,400}</)                            # <password>...</password>
    )
    (?:\*\*[ ])? [ \t]{0,80}
"""
# {"name": NAME, "value": ...}, <add key=NAME value=...>, add_argument(NAME, default=...)
_VALUE_FIELD = r"""(?x)
    (?:</\w{1,20}>)? \W{0,80}?               # the end of the name
    (?:type=str\W{1,40})?
    (?i: (?:parameter)?value | default )
    ["']? \s? [:=>] [ \t]*
"""
# ['--api-key', '...'], --api-key ...
_NEXT_ARGUMENT = r"""(?x)
    (?: ["'] (?= [ \t]*[,\r\n] | [ ]["'] ) [ \t]{0,80} ,?    # the name's closing quote
      | ,
      | (?=\s)
    )
    [ \t]{0,80}
"""
_END_OF_LINE = r"[ \t]*(?:(?:\\{1,2}|`|\^)[ \t]*)?\r?(?=\n)"
_BLOCK_MARK = r"(?:[|>][-+]?)?[ \t]*\r?(?=\n)"
# Between a name and its value in a sentence, a table or a command.
_FILLER = r"""(?:[ \t|│,:=>\u3000-\u9fff\uff00-\uffef]|\*\*|-(?=[> ])|\((?=\S)){1,80}"""
_PLAIN_WORD = r"(?:[A-Za-z][a-z]{0,14}(?:'[a-z]{1,2})?|[A-Z]{1,5})(?=[ ,]|:(?!//))"
_MOST_WORDS_BETWEEN = 8
_OPAQUE_LENGTH = 500  # a word of this length that is given to a secret's name is hidden, whatever it looks like
# Before the value proper: a scheme of authentication, a shell's default, a YAML tag or anchor.
_LEAD_IN = (
    r"(?i:basic|bearer|token|apikey|api-key|key|bot|negotiate) +(?=\S)"  # Bearer ...
    r"|\$\{\w+:?[-=]"  # ${OTHER:-...}
    r"|!!?[a-z]+ +"  # !!str ...
    r"|&\w+ +(?=\S)"  # &anchor ...
)
# The arguments after the first key of `--api-key first second`.
_FURTHER_WORDS = r"""(?x)
    ["']?                                          # the end of the first key
    (?P<words>
      (?: ,? [ ]+ ["']?
          [^\s"'/\\#|&;<>`-] [^\s"'/]{0,300}       # no flag, path or shell syntax
          ["']? (?![^\s,\]])
      ){1,8}
    )
"""


class _Name(NamedTuple):
    text: str
    start: int
    end: int
    meaning: Meaning

    @property
    def is_flag(self) -> bool:
        return bool(compiled("--?[A-Za-z]").match(self.text))


def named_values(reading: Reading) -> Iterator[Span]:
    """Yield the values that are given to a name which means a secret, a user or a host.

    >>> def found(text):
    ...     return [(span.kind, span.value) for span in named_values(Reading(text))]
    >>> found('api_key: str = "wombat-42"')
    [('secret', 'wombat-42')]
    >>> found('{"name": "HF_TOKEN", "value": "wombat-42"}')
    [('secret', 'wombat-42')]
    >>> found("Authorization: Bearer wombat-42")
    [('secret', 'wombat-42')]
    >>> found("--api-key first second --master-addr gpu-7")
    [('secret', 'first'), ('secret', 'second'), ('host', 'gpu-7')]
    """
    text, hidden_up_to = reading.text, 0
    for name in sorted(_names(reading), key=lambda name: name.start):
        if name.start < hidden_up_to:
            continue
        if name.meaning.kind != "secret":
            yield from _personal(text, name)
            continue
        for span in _secrets(text, name):
            yield span
            if span.end - span.start > _OPAQUE_LENGTH:  # else each name in it would have it read again
                hidden_up_to = span.end


def _names(reading: Reading) -> Iterator[_Name]:
    text, seen = reading.text, set()
    rest = compiled(r"[A-Za-z0-9_]{0,80}(?:[.-][A-Za-z0-9_]{1,80}){0,8}")
    for hint in name_meanings.HINTS:
        for hit in reading.matches_of(hint):
            at = hit.end() - len(hit[0].lstrip("-_"))
            end = rest.match(text, at).end()  # type: ignore[union-attr]
            if end in seen:
                continue
            seen.add(end)
            above = text_before(text, at, 80)
            before = above.rstrip(_NAME_CHARACTERS)
            start = at - len(above) + len(before)
            word_before = before[len(before[:-1].rstrip(string.ascii_letters)) : -1] if before.endswith(" ") else ""
            if start and ALIAS.match(text, start - 1):
                continue
            if hint == "identified by":  # SQL
                yield _Name("password", start, hit.end(), Meaning("secret"))
            elif meaning := meaning_of(text[start:end], word_before):
                yield _Name(text[start:end], start, end, meaning)
    if not text.isascii():
        yield from (
            _Name("password", *hit.span(), Meaning("secret")) for hit in compiled(_CHINESE_NAMES).finditer(text)
        )


def _linked(text: str, name: _Name) -> tuple[int, str] | None:
    """Return where a name's value starts and the sign that links the two, or None if nothing links them."""
    if sign := compiled(_SIGN).match(text, name.end):
        return sign.end(), sign["sign"]
    if field := compiled(_VALUE_FIELD).match(text, name.end):
        return field.end(), "value"
    following = compiled(_NEXT_ARGUMENT).match(text, name.end)
    if following is None:
        return None
    at = following.end()
    if line_end := compiled(_END_OF_LINE).match(text, at):
        at = start_of_next_line(text, line_end.end())
        if field := compiled(_VALUE_FIELD).match(text, at):  # under a logger's prefix
            return field.end(), "value"
    if name.is_flag and not compiled(r"""["']?(?:--|-[A-Za-z]{1,3}\b)|[|&>#\])]+\s|```""").match(text, at):
        return at, "flag"
    # os.getenv("HF_TOKEN", "...")
    is_first_argument = text_before(text, name.start, 2) in ('("', "('")
    return (at, "argument") if is_first_argument and text.startswith(("'", '"'), at) else None


def _personal(text: str, name: _Name) -> Iterator[Span]:
    link = _linked(text, name)
    if link is None:
        return
    at, sign = link
    if sign in ("argument", "->"):
        return
    values = strings_in_brackets(text, at) if text.startswith("[", at) else None
    for value in values or [value_at(text, at, in_query=True, longest=_OPAQUE_LENGTH)]:
        # "User: what is", "host: failed to" and `node = graph` are prose or code.
        rest_of_line = compiled(r"[ \t]*(?:[\r\n\0]|$)").match(text, value.end)
        is_setting = value.is_quoted or sign in ("flag", "value") or text[name.end : at] == "=" or name.text.isupper()
        if name.text.lower() == "node" and name.text != "Node":
            is_setting, rest_of_line = False, None
        yield from names_in(text, value, name.meaning.kind, may_be_a_word=bool(is_setting or rest_of_line))


def _secrets(text: str, name: _Name) -> Iterator[Span]:
    certainty = name.meaning.certainty
    link = _linked(text, name)
    if link is None:
        yield from _nearby(text, name)
        return
    at, sign = link
    if sign != "flag" and (block := compiled(_BLOCK_MARK).match(text, at)):
        yield from _below(text, name, at, is_block=text[at] in "|>", line_break=block.end())
        return
    if text[name.start - 1 : name.start] in ("'", '"') and compiled(r"""=["'](?:\s|$)""").match(text, name.end):
        return  # --env "HF_TOKEN="
    if sign == "=" and text[name.end : at].startswith("= "):  # TOKEN= vllm serve
        certainty = min(certainty, Certainty.LIKELY)
    if line_end := compiled(_END_OF_LINE).match(text, at):
        at = start_of_next_line(text, line_end.end())
    call = compiled(r"(?:[A-Za-z_][\w.]{0,80})?(?=[(\[])").match(text, at)
    if call and (strings := _strings_of_code(text, at, call.end())) is not None:
        for value in strings:
            if not _is_a_name(text[value.start : value.end]):
                yield from _judged(text, value, certainty)
        return
    in_query = text[name.start - 1 : name.start] in ("?", "&") or (
        sign == "=" and name.text.islower() and not name.is_flag
    )
    value = _value_proper(text, at, in_query)
    if not value.is_quoted and sign not in ("flag", "value"):
        if _is_a_reference(text, name, value):
            return
        if _is_a_line_of_its_own(text, name, at) and certainty == Certainty.SURE:
            value = _to_end_of_line(text, value)
        elif sign != "=" and text[value.start : value.end].isalpha() and text.startswith(" ", value.end):
            yield from _nearby(text, name)  # "Invalid API key: please check ..."
            return
    if certainty == Certainty.LIKELY and (sign == "flag" or value.is_quoted) and _is_one_long_word(text, value):
        certainty = Certainty.SURE
    yield from _judged(text, value, certainty)
    if sign == "flag" and name.text.endswith(("api-key", "api-keys", "api_key")):
        yield from _further_keys(text, value)


def _value_proper(text: str, at: int, in_query: bool) -> Value:
    value = value_at(text, at, in_query=in_query)
    lead_in = compiled(_LEAD_IN).match(text, value.start)
    if lead_in is None:
        return value
    if value.is_quoted and not lead_in[0].startswith("$"):
        return Value(min(lead_in.end(), value.end), value.end, is_quoted=True)
    return value_at(text, lead_in.end())


def _judged(text: str, value: Value, certainty: Certainty) -> Iterator[Span]:
    found = text[value.start : value.end]
    if found.lower() in value_looks.ORDINARY_WORDS or _is_a_name(found, only_in_capitals=True):
        return
    is_opaque = len(found) > _OPAQUE_LENGTH and not value.is_quoted and " " not in found
    if not is_opaque and not value_looks.could_be_secret(found.strip(), certainty):
        return
    # A line at a time, so that the text keeps its lines.
    for line in compiled(r"\S(?:[^\n]*\S)?").finditer(text, value.start, value.end):
        yield Span(*line.span(), "secret", found)


def _strings_of_code(text: str, at: int, bracket: int) -> list[Value] | None:
    """Return the strings in a list, a call or a look-up, and its fallback. None for a password with a bracket."""
    strings = strings_in_brackets(text, bracket)
    bare = value_at(text, at)
    word = text[bare.start : bare.end]
    if not strings and not compiled(r"[A-Za-z_.]*[(\[][\w.=(\[\])]*").fullmatch(word):
        return None
    if strings is None:
        return [] if word.endswith(("(", "[")) else None
    end = strings[-1].end + 1 if strings else bare.end
    if fallback := compiled(r"""[)\]]? (?:or|\|\||\?\?) (?=["'])""").match(text, end):
        strings.append(value_at(text, fallback.end()))
    return strings


def _is_a_name(value: str, *, only_in_capitals: bool = False) -> bool:
    """Return whether the value names a variable or a key, as in os.environ["HF_TOKEN"] and `--api-key API_KEY`."""
    if not re.fullmatch(r"[A-Z_]+" if only_in_capitals else r"[A-Za-z_.-]+", value):
        return False
    return (value.isupper() and not only_in_capitals) or ("_" in value and meaning_of(value) is not None)


def _is_a_reference(text: str, name: _Name, value: Value) -> bool:
    """Return whether the value is a variable in source code: `api_key=args.api_key`, `token = next_token`."""
    found = text[value.start : value.end]
    if not compiled(r"[A-Za-z_]+(?:\.[A-Za-z_]+)*").fullmatch(found):
        return False
    in_code = text[name.end : value.start] == " = " or text.startswith((",", ")"), value.end)
    names_a_secret = meaning_of(found) is not None and (
        "_" in found or "." in found or found in (name.text, "KEY", "TOKEN")
    )
    return found.startswith(("self.", "args.", "os.")) or (names_a_secret and (in_code or "." in found))


def _is_a_line_of_its_own(text: str, name: _Name, at: int) -> bool:
    """Return whether the setting fills its line as in YAML and INI, where an unquoted value may have spaces."""
    before = line_before(text, name.start, 40)
    return not before.strip(" \t-") and text[at - 1] in " \t"


def _to_end_of_line(text: str, value: Value) -> Value:
    line = compiled(r"[^\n\r\0]{0,300}?(?=[ \t]+[#(]|[ \t,]*(?:[\n\r\0]|\\n|$))").match(text, value.start)
    first_word = text[value.start : value.end]
    if line is None or value_looks.is_placeholder(first_word) or first_word.lower() in value_looks.ORDINARY_WORDS:
        return value
    return value if value_looks.looks_random(first_word) else Value(value.start, max(line.end(), value.end))


def _is_one_long_word(text: str, value: Value) -> bool:
    """A model's token is short, or stands among its log probabilities."""
    found = text[value.start : value.end]
    around = text[max(0, value.start - 100) : value.end + 100]
    return len(found) >= 8 and " " not in found and not found.isdecimal() and "logprob" not in around.lower()


def _below(text: str, name: _Name, at: int, *, is_block: bool, line_break: int) -> Iterator[Span]:
    """Yield the secrets below a name: a YAML block or list, or a value on the next line."""
    certainty = name.meaning.certainty
    lines = list(lines_below(text, at))
    if lines and is_block:
        if certainty > Certainty.POSSIBLE:
            certainty = Certainty.SURE
        yield from _judged(text, Value(lines[0][0], lines[-1][1]), certainty)
        return
    for start, end in lines:
        if field := compiled(_VALUE_FIELD).match(text, start, end):
            yield from _judged(text, value_at(text, field.end()), certainty)
        elif (value := value_at(text, start)).end >= end - 2 and not re.search(r"[:(]$|=\w|\{", text[start:end]):
            yield from _judged(text, value, certainty)
    if not lines:
        blank = compiled(r"(?:\s{0,8}```\w{0,10})?\s{0,8}(?=\n)").match(text, line_break)
        value = value_at(text, start_of_next_line(text, blank.end() if blank else line_break))
        ends_its_line = compiled(r"""["'`]?[ \t,]*(?:[\n\r\0]|$)""").match(text, value.end)
        if ends_its_line and "=" not in text[value.start : value.end].rstrip("="):
            yield from _judged(text, value, min(certainty, Certainty.LIKELY))


def _further_keys(text: str, first: Value) -> Iterator[Span]:
    """Yield the keys after the first, since vLLM takes several. A model's name that follows is left alone."""
    words = compiled(_FURTHER_WORDS).match(text, first.end)
    if words is None:
        return
    certainty = Certainty.SURE if compiled(r"""[, ]+["']?--""").match(text, words.end()) else Certainty.POSSIBLE
    for word in compiled(r"""[^\s"',\]]+""").finditer(text, *words.span("words")):
        yield from _judged(text, Value(*word.span()), certainty)


def _nearby(text: str, name: _Name) -> Iterator[Span]:
    """Yield a secret that follows its name with no sign: `ENV HF_TOKEN ...`, a table's row, "the password is ..."."""
    before = text_before(text, name.start, 12)
    asked = compiled(r"""["}]{0,2}[ \t]*\r?(?=\n)""").match(text, name.end)
    if asked and compiled(r"""\b(?:echo "?\$\{?|printenv )$""").search(before):  # the shell's answer is below
        yield from _below(text, name, asked.end(), is_block=False, line_break=asked.end())
        return
    if before.endswith(("-e ", "--env ", "/", "$", "${")):
        return  # it is only passed on
    at = name.end
    if text.startswith(("'", '"', "`"), at):
        at += 1
    is_announced = True  # by the name itself, or by a word such as "is"
    for _ in range(_MOST_WORDS_BETWEEN):
        filler = compiled(_FILLER).match(text, at)
        if filler is None:
            return
        word = compiled(_PLAIN_WORD).match(text, filler.end())
        if word is None:
            break
        at = word.end()
        is_announced = word[0] in ("is", "was", "to", "as", "are")
    else:
        return
    is_announced = (is_announced or ":" in filler[0]) and "," not in filler[0]
    value = value_at(text, filler.end())
    certainty = name.meaning.certainty
    if not value.is_quoted:
        value = Value(value.start, value.start + len(text[value.start : value.end].rstrip(".:")))
    if "=" in text[value.start : value.end].rstrip("=") and not value_looks.looks_random(text[value.start : value.end]):
        return  # the next setting
    if not is_announced:
        certainty = Certainty.POSSIBLE
    elif not (value.is_quoted and name.text.lower().endswith(("password", "passphrase"))):
        certainty = Certainty(max(certainty - 1, Certainty.POSSIBLE))
    if is_announced or name.meaning.certainty > Certainty.POSSIBLE:
        yield from _judged(text, value, certainty)
