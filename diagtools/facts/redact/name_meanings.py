"""What a name, such as `VLLM_API_KEY` or `--master-addr`, says about the value that it is given."""

from __future__ import annotations

import enum
import functools
from typing import NamedTuple

from diagtools.facts.redact.hints import hints
from diagtools.facts.redact.vocabulary import words_in


class Certainty(enum.IntEnum):
    """How sure we are, from a name and its link, that the value is a secret.

    The less sure we are, the more the value itself must look like a secret.
    """

    POSSIBLE = 1
    LIKELY = 2
    SURE = 3


class Meaning(NamedTuple):
    """The kind of value that a name announces (secret, user or host), and how sure that is."""

    kind: str
    certainty: Certainty = Certainty.SURE


def words(text: str) -> frozenset[str]:
    """Return the set of the space-separated words in a text."""
    return frozenset(text.split())


# One of these is in every name that has a meaning.
HINTS = hints(
    *("key", r"token(?!s|iz)", "api_tokens", "secret", "pass", "pw", "auth", "cred", "cookie", "webhook", "session"),
    *(r"pat\b", "psk", "salt", "jwt", "bearer", "licen", "sig(?:nature)?=", "identified by"),
    *("host", "node", "addr", "[-_]ip", "[-_]server", "endpoint", "comm_id", "proxy"),
    *("user", "logname", "login", "owner"),
)
# These also end a longer word: PGPASSWORD, requirepass.
_SECRET_ENDS = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "secret", "credential", "credentials", "apikey"),
    *("accesskey", "secretkey", "privatekey", "privkey", "authkey", "authtoken", "accesstoken", "apitoken"),
    *("requirepass", "masterauth", "storepass", "keypass", "sshpass"),
)
_SECRET_WORDS = words("pwd psk creds passin passout")
# These have everyday meanings too, so the word before them decides.
_AMBIGUOUS = words("token key keys pass pw pat auth")
_MAKES_SECRET = words(
    "api access secret private account license licence encryption signing master auth shared subscription client app "
    "admin service consumer ssh deploy hf hub huggingface face bearer refresh session bot github gh git gitlab oauth "
    "security openai wandb vault join registration bootstrap jupyter db redis mysql smtp proxy user root basic"
)
_MAKES_HARMLESS = words(
    "bos eos pad unk sep cls mask stop start end special image video audio first last next new per max min num total "
    "cached matched decoded output input prompt draft bonus full swa think begin placeholder unexpected sampled "
    "prefill decode "
    "forward backward fusion custom post pre inductor cache hash sort public dispatch primary foreign routing extra"
)
_CHANGES_NOTHING = words("b base data value val str string prod dev test new old ro rw")  # API_KEY_B64, client-key-data
# What follows a secret's word in the name of something else: HF_TOKEN_PATH.
_ABOUT_A_SECRET = words("id ids name names file path dir ref len length type url uri error py json yaml txt size idx")
_OPAQUE = words("authorization cookie cookies webhook session sessionid salt jwt bearer license sig signature")
_HOST_ENDS = words("host hosts hostname nodename nodelist addr address ip")
_USER_ENDS = words("user username userid logname login owner")


@functools.lru_cache(4096)
def meaning_of(name: str, word_before: str = "") -> Meaning | None:
    """Return what a name says about its value, or None if the value is not sensitive.

    `word_before` is for a name of two words, such as `API key`.
    """
    parts = words_in(name)
    while len(parts) > 1 and parts[-1] in _CHANGES_NOTHING:
        parts.pop()
    if not parts:
        return None
    before = parts[-2] if len(parts) > 1 else word_before.lower()
    if certainty := _secrecy(name, parts, before):
        return Meaning("secret", certainty)
    if kind := _personal_kind(parts, before):
        return Meaning(kind)
    return None


def _secrecy(name: str, parts: list[str], before: str) -> Certainty | None:
    last = parts[-1]
    if last.endswith(_SECRET_ENDS) or last in _SECRET_WORDS or parts[-3:] == ["access", "key", "id"]:
        return Certainty.SURE
    if last in _AMBIGUOUS:
        if before in _MAKES_HARMLESS:
            return None
        if before in _MAKES_SECRET or (name.isupper() and len(parts) > 1):
            return Certainty.SURE
        return Certainty.POSSIBLE if last in ("key", "keys") and not name.startswith("-") else Certainty.LIKELY
    if last == "tokens" and before in _MAKES_SECRET:
        return Certainty.SURE
    if last == "authorization":
        return Certainty.LIKELY
    if last in _ABOUT_A_SECRET and parts[-2:] != ["session", "id"]:
        return None
    if any(part.endswith(_SECRET_ENDS) for part in parts):
        return Certainty.LIKELY
    if last in _OPAQUE or (name.isupper() and not _AMBIGUOUS.isdisjoint(parts)):
        return Certainty.POSSIBLE
    return None


def _personal_kind(parts: list[str], before: str) -> str | None:
    last = before + parts[-1] if parts[-1] in ("name", "list", "id") else parts[-1]
    if last in _HOST_ENDS or last in ("node", "commid") or (last in ("server", "endpoint", "proxy") and parts[1:]):
        return "host"
    if last.endswith("host") and last != "localhost":  # PGHOST
        return "host"
    return "user" if last in _USER_ENDS or last == "pguser" else None
