"""Replace sensitive values, always with the same alias for the same value. Best effort."""

from __future__ import annotations

import dataclasses
import html
import ipaddress
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from diagtools.facts.fact import Fact
from diagtools.redact import patterns
from diagtools.text import listing

T = TypeVar("T")
_KINDS = {
    "secret": "secret",
    "user": "user name",
    "host": "host name",
    "address": "address",
    "email": "e-mail address",
    "gpu": "GPU UUID",
}
_ALIAS = re.compile(rf"<({'|'.join(_KINDS)})-(\d{{1,9}})>")
_COLOUR = re.compile(r"(\x1b\[[\d;]*m)")
_PRIVATE = ("10.", "100.", "172.", "192.")
_TAG = re.compile(r"(<[^<>]*>)")
_SECRET_SETTING = re.compile(patterns.SECRET_NAME + "$", re.IGNORECASE)
# Shorter values are replaced only where a pattern finds them: elsewhere they may be ordinary words.
_DISTINCTIVE_SECRET = 8
_OUR_OWN_WORDS = {"role", "origin", "gap", "signature", "engine", "outcome", "saw", "evidence", "path"}
# No pattern can match within one short word, and most strings in a machine's facts are such.
_SHORT_WORD = re.compile(r"\w{0,18}")
_WORD = re.compile(r"[\w-]+(?:\.[\w-]+)*")


class Redactor:
    def __init__(self) -> None:
        self._known: dict[str, str] = {}  # a sensitive value to its kind
        self._own: dict[str, str] = {}  # the same, for names that are certain
        self._long_secrets: set[str] = set()
        self._aliases: dict[str, str] = {}
        self._last_number: Counter[str] = Counter()
        self.replaced: Counter[str] = Counter()

    def summary(self) -> str:
        """What was replaced, in a sentence; empty if nothing was."""
        counts = [(count, _KINDS[kind]) for kind, count in self.replaced.items()]
        told = [f"{count} {name}{('es' if name.endswith('s') else 's') * (count > 1)}" for count, name in counts]
        return f"Redacted {listing(told)}." if told else ""

    def log(self, log: str) -> str:
        """As `text`, but a line that differs from a harmless one only in its numbers is not searched again."""
        self.learn_from_log(_COLOUR.sub("", log))
        for pattern in patterns.SECRETS_OVER_LINES:
            log = self._hide_group(pattern, "secret", log)
        harmless: set[str] = set()
        lines = log.split("\n")
        for position, line in enumerate(lines):
            shape = patterns.shape_of(line)
            # Two lines of one shape may still differ in an address.
            lines[position] = without_addresses = self._between_colours(line, self._hide_addresses)
            if shape not in harmless or any(secret in line for secret in self._long_secrets):
                lines[position] = self._between_colours(line, self.text)
                if lines[position] == without_addresses:
                    harmless.add(shape)
        return "\n".join(lines)

    @staticmethod
    def _between_colours(line: str, redact: Callable[[str], str]) -> str:
        """A colour code ends in a letter, which would join the word after it."""
        return "".join(part if position % 2 else redact(part) for position, part in enumerate(_COLOUR.split(line)))

    def _hide_addresses(self, text: str) -> str:
        return patterns.ADDRESSES.sub(self._hide_address, text) if patterns.MAYBE_ADDRESS.search(text) else text

    def markup(self, markup: str) -> str:
        """HTML or SVG, in which an alias must not turn into an element."""

        def piece(text: str) -> str:
            plain = html.unescape(text)
            clean = self.log(plain)
            return text if clean == plain else html.escape(clean, quote=False)

        def tag(text: str) -> str:
            return _ALIAS.sub(r"&lt;\1-\2&gt;", text if " xmlns" in text else self.text(text))

        return "".join(tag(part) if i % 2 else piece(part) for i, part in enumerate(_TAG.split(markup)))

    def know(self, kind: str, name: str) -> None:
        """A user or host of this very machine: in a path or a setting it is replaced even inside a longer name."""
        if _is_personal(name):
            self._known[name] = self._own[name] = kind

    def learn_from_log(self, log: str) -> None:
        """As `learn`, but lines that differ only in their plain numbers are read once."""
        for pattern in patterns.SECRETS_OVER_LINES:
            for value in pattern.findall(log):
                self._learn_secret(value)
        self.learn("\n".join({patterns.shape_of(line): line for line in log.splitlines()}.values()))

    def learn(self, text: str) -> None:
        """Note the values that `text` gives away, to know them where they stand without their context."""
        # A text that was redacted before keeps its aliases, and new ones go on from there.
        for kind, number in _ALIAS.findall(text):
            self._last_number[kind] = max(self._last_number[kind], int(number))
        for pattern in patterns.SECRETS:
            for value in pattern.findall(text):
                self._learn_secret(value)
        for match in (*patterns.NAMED_SECRET.finditer(text), *patterns.SECRET_FLAG.finditer(text)):
            # After a flag, words past the first may be prose.
            for value in patterns.secret_values(match)[: 1 if match.re is patterns.SECRET_FLAG else None]:
                self._learn_secret(value)
        for kind, finders in (("user", patterns.USERS), ("host", patterns.HOSTS)):
            for name in (found.rstrip(".") for pattern in finders for found in pattern.findall(text)):
                if _is_personal(name):
                    self._known.setdefault(name, kind)

    def text(self, text: str) -> str:
        if _SHORT_WORD.fullmatch(text) and text not in self._known and not any(s in text for s in self._long_secrets):
            return text
        self.learn(text)
        for secret in sorted((s for s in self._long_secrets if s in text), key=lambda s: (-len(s), s)):
            text = text.replace(secret, self._alias("secret", secret))
        for pattern in (patterns.NAMED_SECRET, patterns.SECRET_FLAG):
            text = pattern.sub(self._hide_named, text)
        for kind, finders in (
            ("secret", patterns.SECRETS),
            ("email", patterns.EMAILS),
            ("gpu", patterns.GPU_UUIDS),
            ("address", patterns.HARDWARE_ADDRESSES),
        ):
            for pattern in finders:
                text = self._hide_group(pattern, kind, text)
        text = self._hide_addresses(text)
        for kind, finders in (("user", patterns.USERS), ("host", patterns.HOSTS)):
            for pattern in finders:
                text = self._hide_group(pattern, kind, text)
        text = _WORD.sub(self._hide_known, text)
        return re.sub(r"\S*[/\\]\S*", lambda path: self._hide_own(path[0]), text) if self._own else text

    def _hide_own(self, text: str) -> str:
        for name in sorted((name for name in self._own if name.lower() in text.lower()), key=len, reverse=True):
            inside = rf"(?<![a-z<]){re.escape(name)}(?![a-z])"
            text = re.sub(inside, self._alias(self._own[name], name), text, flags=re.IGNORECASE)
        return text

    def data(self, value: T, name: str = "") -> T:
        """A copy of facts or JSON data with every string redacted; `name` is the key that it is under."""
        result: Any = value
        if isinstance(value, Fact) and value.value is not None:
            redacted = self.setting(name, value.value)
            result = dataclasses.replace(
                value, value=redacted, place=self.data(value.place), note=self.data(value.note)
            )
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in dataclasses.fields(value) if field.name not in _OUR_OWN_WORDS]
            result = dataclasses.replace(value, **{n: self.data(getattr(value, n), n) for n in names})
        elif isinstance(value, dict):
            # A four-part version such as 12.8.4.1 is no address.
            versions = name == "packages"
            result = {self.text(key): self.data(item, "version" if versions else key) for key, item in value.items()}
        elif isinstance(value, tuple | list):
            result = type(value)(self.data(item) for item in value)
        elif isinstance(value, str):
            result = self.setting(name, value) if name.endswith("version") else self.text(value)
        return result  # type: ignore[no-any-return]

    def setting(self, name: str, value: str) -> str:
        """A value that is stored under a name, which may itself mark it as a secret or a version."""
        if name.lower().endswith("version") and re.fullmatch(r"\d[\w.+!-]*", value):
            return value
        if _SECRET_SETTING.search(name) and not patterns.NOT_SECRET_NAME.search(name):
            if not value or patterns.NOT_VALUES.fullmatch(value):
                return value
            self._learn_secret(value, _DISTINCTIVE_SECRET // 2)
            return self._alias("secret", value)
        if not value.isdecimal():
            self.learn(f"{name}={value}")
        return self._hide_own(self.text(value)) if name.isupper() else self.text(value)

    def _learn_secret(self, value: str, shortest: int = _DISTINCTIVE_SECRET) -> None:
        # A short one of letters alone may be an ordinary word, and one of digits an ordinary number.
        is_mixed = not value.isalpha() and not value.isdecimal()
        if len(value) >= (shortest if is_mixed else _DISTINCTIVE_SECRET) and not patterns.NOT_VALUES.fullmatch(value):
            self._long_secrets.add(value)

    def _alias(self, kind: str, value: str) -> str:
        if value not in self._aliases:
            self.replaced[kind] += 1
            self._last_number[kind] += 1
            self._aliases[value] = f"<{kind}-{self._last_number[kind]}>"
        return self._aliases[value]

    def _hide_named(self, match: re.Match[str]) -> str:
        values = match["values"]
        for value in patterns.secret_values(match):
            values = re.sub(rf"(?<![\w<-]){re.escape(value)}(?![\w>])", self._alias("secret", value), values)
        return match[0][: match.start("values") - match.start()] + values

    def _hide_group(self, pattern: re.Pattern[str], kind: str, text: str) -> str:
        def hide(match: re.Match[str]) -> str:
            value = match[1].rstrip(".")
            if kind in ("user", "host") and not _is_personal(value):
                return match[0]
            if kind == "secret" and patterns.NOT_VALUES.fullmatch(value):
                return match[0]
            start = match.start(1) - match.start()
            return match[0][:start] + self._alias(kind, value) + match[0][start + len(value) :]

        return pattern.sub(hide, text)

    def _hide_address(self, match: re.Match[str]) -> str:
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            return match[0]
        # C++ names such as c10::add parse as IPv6 too.
        scoped_name = address.version == 6 and match[0].count(":") < 3 and not match[0].startswith(("fe80", "fd"))
        local = address.is_loopback or address.is_unspecified
        listed = patterns.BEFORE_VERSION.search(match.string[max(0, match.start() - 100) : match.start()])
        is_version = listed or (not match[0].startswith(_PRIVATE) and patterns.PACKAGE_ROW.fullmatch(match.string))
        return match[0] if local or scoped_name or is_version else self._alias("address", match[0])

    def _hide_known(self, match: re.Match[str]) -> str:
        word, text = match[0], match.string
        kind = self._known.get(word)
        if kind is None or _ALIAS.match(text, max(0, match.start() - 1)):
            return word
        # A name of plain letters could be an ordinary word, so outside a path or address it stays.
        in_path = text[match.start() - 1 : match.start()] in ("/", "\\", "@", "~") or text.startswith("@", match.end())
        return self._alias(kind, word) if in_path or not word.isalpha() or word == text else word


def _is_personal(name: str) -> bool:
    generic = name.lower() in patterns.COMMON_WORDS or patterns.PUBLIC_HOSTS.fullmatch(name)
    generic = generic or patterns.SOURCE_FILE.fullmatch(name)
    return len(name) > 1 and not generic and any(character.isalpha() for character in name)
