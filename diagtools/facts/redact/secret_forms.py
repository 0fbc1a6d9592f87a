"""Secrets that no name announces: their own format, or their place in a URL, a command or a file, gives them away."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator

from diagtools.facts.redact import value_looks
from diagtools.facts.redact.finder import Finder, Span, span_of
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.unescaped import Reading
from diagtools.facts.redact.value_bounds import LONGEST, lines_below, text_before, value_at

_START = r"(?<![A-Za-z0-9])"
# A password may contain any of @ / # and ?, so the login ends at the last @ before the path.
# pip puts an @ in the path too.
_HOST_AND_PATH = r"@[\w-]{1,63}[.:][\w.:-]{1,200}/"
PASSWORD_IN_URL = (
    r"""(?!\d{1,5}[/?"'])"""  # not a port
    rf"""(?:(?!://|{_HOST_AND_PATH})[^\s"]){{1,400}}"""  # never past the host, or into another URL
)
LOGIN_IN_URL = rf"""://(?P<user>[^\s/:@"']{{0,100}})(?::(?P<password>{PASSWORD_IN_URL}))?@(?=[\w<\[])"""
FORMATS = [
    Finder("hf_xxxxxxxxxxxxxxxx", rf"{_START}(hf_[A-Za-z0-9]{{16,}})", "hf_[a-z0-9]{16}"),
    Finder(
        "sk-XXXXXXXXXXXXXXXX",
        rf"{_START}((?:sk|nvapi|glpat|xox[abprs]|pypi)-(?=[\w-]{{0,60}}[\dA-Z])[\w-]{{16,}})",
        *("sk-", "nvapi-", "glpat-", "xox.-", "pypi-"),
    ),
    Finder(
        "ghp_xxxxxxxxxxxxxxxxxxxx",
        rf"{_START}((?:gh[opusr]|github_pat|dckr_pat)_[\w-]{{20,}})",
        "g(?:h[opusr]|ithub_pat)_",
        "dckr_",
    ),
    Finder("AKIAXXXXXXXXXXXXXXXX", rf"{_START}((?:AKIA|ASIA)[A-Z0-9]{{16}})\b", "akia", "asia"),
    Finder("AIzaxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", rf"{_START}(AIza[\w-]{{30,}})", "aiza"),
    Finder("eyJxxxxxxxx.xxxxxxxx.xxxxxxxx", r"(?<![\w-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})", "eyj"),
    Finder(
        "ann:$2y$05$xxxxxxxxxxxxxxxx",
        r"(?<![\w$])(\$(?:2[aby]|apr1|argon2\w{1,2}|[156y])\$[\w$./+=,]{16,})",
        r"\$\w{1,8}\$",
    ),  # a password's hash
    Finder(
        "ann:x@tcp(db:3306)/app", r"(?<![\w.-])[\w.-]{1,64}:(\S{1,200})@(?:tcp|unix)\(", "@tcp", "@unix"
    ),  # Go's MySQL driver
    # The path of a webhook is its key.
    Finder(
        "https://hooks.slack.com/services/T0/B0/xxxxxxxx",
        r"""(?x)
        ://
        (?: hooks\.[\w.-]{1,100} / \w{1,20}              # hooks.slack.com/services
          | [^\s"']{1,200}? / (?:web)?hook(?:s|b2)?      # discord.com/api/webhooks
        )
        / ( (?=[\w/@-]{0,60}\d) [\w/@.-]{12,400} )       # the key, which has a digit
        """,
        "hook",
    ),
    Finder("echo ann:x | chpasswd", r"""[ "'][\w.-]{1,32}:(\S{1,200}?)["']? ?\| ?(?:sudo )?chpasswd""", "chpasswd"),
    Finder(
        "db:5432:app:ann:x", r"(?m)^[\w.*-]{1,100}:(?:5432|6432):[\w*-]{1,64}:[\w-]{1,64}:(\S{1,200})", ":[56]432:"
    ),  # .pgpass
]
# Each of these ends where a value starts.
_OPTIONS = r"(?: [^\s|;&]{1,200}){0,12}?"
LOGIN_FLAG = r"""(?<![\w-])(?:-[uUa]|--(?:proxy-)?user|--auth|--creds)[ =]["']?"""
BEFORE_A_SECRET = [
    Finder("Authorization: Bearer abc123", r"\b[Bb]earer +(?=[\w.~+/=-]{6})(?![a-z]{1,14}\.?(?:\s|$))", "bearer "),
    Finder("docker login -u ann -p x", rf"\b(?:login|sshpass|mongo\w*|ipmitool|az){_OPTIONS} -[pP] ?(?=\S)", " -p"),
    Finder("mysql -u ann -px", rf"\b(?:mysql\w*|mariadb){_OPTIONS} -p(?=\S)", "mysql", "mariadb"),
    Finder("redis-cli -a x", rf"\b(?:redis|valkey)-cli{_OPTIONS} -a ", "-cli "),
    Finder("htpasswd -nb ann x", r"\bhtpasswd -\w{0,4}b\w{0,4}(?: \S{1,200}){1,2} (?=\S+\s*$)", "htpasswd"),
    Finder("ConvertTo-SecureString x", r"ConvertTo-SecureString (?:-\w+ )*(?!-)", "securestring"),
    Finder("wandb login x", r"\bwandb login (?:--\w+ )?(?!-)", "wandb login"),
    Finder('login("xxxxxxxx")', r"""\blogin\((?=["'][^"']{8,200}["']\))""", r"login\("),
    Finder(
        'auth=("ann", "x")',
        r"""(?:Auth|login|auth ?= ?)\(["'][^"'\n]{1,100}["'], ?(?=["'])""",
        r"auth ?=? ?\(",
        r"login\(",
    ),
    Finder(
        "echo x | docker login --password-stdin",
        r"\b(?:echo|printf)(?: -n| '?%s'?)? "
        r"(?=\S{1,400} ?\| ?"  # the secret, and a pipe
        r"[^|\n]{0,200}(?:-stdin|--with-token|sudo -S|login))",  # a command that reads a password
        "echo ",
        "printf ",
    ),
    Finder(
        "mc alias set store URL ann x",
        r"\bmc(?:li)? (?:alias set|config host add)(?: \S{1,200}){3} (?!-)",
        "mc(?:li)? [ac]",
    ),
    Finder(
        "mc alias set store URL x",
        r"\bmc(?:li)? (?:alias set|config host add)(?: \S{1,200}){2} (?!-)",
        "mc(?:li)? [ac]",
    ),
    Finder("vault login x", r"\b(?:vault|swanlab|comet) login (?:-\S+ )*(?![-\w]+=|-)", " login "),
    Finder("rabbitmqctl add_user ann x", r"\brabbitmqctl (?:add_user|change_password) \S{1,64} ", "rabbitmqctl"),
    Finder("smbclient -U ann%x", r" (?:-U ?|--user=)[\"']?[\w.\\/-]{1,64}%", " -u", "--user="),
    Finder("sqlplus ann/x@db", r"\bsqlplus(?: -\w+)* \w{1,64}/", "sqlplus"),
    Finder("lftp -u ann,x", rf"\blftp{_OPTIONS} -u [\w.@-]{{1,64}},", "lftp"),
    Finder("ldapsearch -w x", rf"\bldap[a-z]{{3,8}}{_OPTIONS} -w ", "ldap"),
    Finder("unzip -P x", rf"\b(?:(?:un)?zip|sqlcmd|mosquitto_[ps]ub){_OPTIONS} -P ", " -p"),
    Finder("7z x -px", rf"\b(?:7za?|(?:un)?rar){_OPTIONS} -p(?=\S)", " -p"),
    Finder("openssl enc -k x", rf"\b(?:openssl|ossutil\w*|obsutil){_OPTIONS} -k[ =]", " -k"),
    Finder("--from-literal=a=x", r"--from-literal[ =][\"']?[\w.-]{1,100}=", "--from-literal"),
    Finder("gh secret set A --body x", rf"\bgh secret set{_OPTIONS} (?:-b|--body)[ =]", "gh secret"),
    Finder("gh auth login --with-token <<< x", r"(?:-stdin|--with-token)\b[^\n]{0,200}<<< ?", "<<<"),
]
# docker's --user takes USER:GROUP.
_LOGIN = Finder(
    "curl -u ann:x",
    rf"{LOGIN_FLAG}(?P<user>[\w.@$\\-]{{1,64}}):"
    r"""(?!(?:\d{1,6}|root|users|vllm|nogroup)(?![^\s"'])|//)""",  # not a group or a URL
    "-(?:u|a |auth|creds)",
)
_URL = Finder("https://ann:x@localhost", LOGIN_IN_URL, "@")
_COOKIES = Finder("Cookie: id=x", r"""(?i:cookie)["']?(?::| ) ?["']?([\w.-]{1,60}=[^\n"']{1,4000})""", "cookie")
# A header that is set by hand nearly always carries a key, whatever it is called.
_HEADERS = Finder(
    "OTEL_EXPORTER_OTLP_HEADERS=x-team=x",
    r"""(?i:[_-]headers?)["']?(?:=|: | )["']?([\w-]{1,60}[=:][^\s"']{1,2000})""",
    "header",
)
_ONE_HEADER = r"[\w-]{1,60}[=:](?P<value>[^,;]{6,})"
_ONE_COOKIE = r"(?i)(?<![\w-])(?!path|domain|expires|samesite|max-age)[\w.-]{1,60}=(?P<value>[^\s;]{6,})"
_KEY_HEADER = r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----"
# A piece of a key's body in Base64, such as `tail+Z==`.
_KEY_PIECE = r"""(?x)
    (?<![\w+/=]) (?<!\\) [A-Za-z0-9+/]+ ={0,2} (?= [\s"',\\-]* (?:\n|$) )    # the last word of a line
  | (?<!\\) [A-Za-z0-9+/]{32,} ={0,2}                                        # a long word anywhere
"""
_IN_A_LONG_WORD = string.ascii_letters + string.digits + "_+/-"
_SAME_LETTER = bytes.maketrans((string.ascii_letters + string.digits).encode(), b"a" * 62)
_LONG_WORD = r"[A-Za-z0-9]{14}[\w+/-]{0,8000}={0,2}"


def secrets_by_form(reading: Reading) -> Iterator[Span]:
    """Yield the secrets that show by their own format, or by their place in a URL, a command or a file.

    >>> [span.value for span in secrets_by_form(Reading("redis://root:wombat-42@localhost:6379"))]
    ['wombat-42']
    """
    text = reading.text
    for finder in FORMATS:
        yield from (span_of(match, "secret") for match in finder.matches(reading))
    for finder in (*BEFORE_A_SECRET, _LOGIN):
        for match in finder.matches(reading):
            yield from _secret_at(text, match.end())
    for match in _URL.matches(reading):
        if match["password"] and not value_looks.is_placeholder(match["password"]):
            yield span_of(match, "secret", "password")
        elif value_looks.looks_random(match["user"]):  # a token in place of the name
            yield span_of(match, "secret", "user")
    for finder, one in ((_COOKIES, _ONE_COOKIE), (_HEADERS, _ONE_HEADER)):
        for match in finder.matches(reading):
            for pair in compiled(one).finditer(text, *match.span(1)):
                yield from _secret_at(text, *pair.span("value"))
    yield from _private_keys(text)
    yield from _kubernetes_secrets(text)
    yield from _random_words(text)


def _secret_at(text: str, at: int, end: int | None = None) -> Iterator[Span]:
    value = value_at(text, at)
    found = text[value.start : min(value.end, end or value.end)]
    if not value_looks.is_placeholder(found) and found.lower() not in value_looks.ORDINARY_WORDS:
        yield Span(value.start, value.start + len(found), "secret", found)


def _private_keys(text: str) -> Iterator[Span]:
    """Yield each line of a private key, even if its END line is missing or each line has a logger's prefix."""
    if "PRIVATE KEY" not in text:
        return
    for header in compiled(_KEY_HEADER).finditer(text):
        rest = compiled(r"(?:(?!-----(?:END|BEGIN))[^\0]){0,16000}").match(text, header.end())
        assert rest
        is_closed = text.startswith("-----END", rest.end())
        last = header.end()
        key = ""
        for line in compiled(_KEY_PIECE).finditer(text, *rest.span()):
            if not is_closed and (text.count("\n", last, line.start()) > 4 or len(line[0]) < 16):
                break
            key = key or line[0]
            last = line.end()
            yield Span(*line.span(), "secret", key)


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """Every value in a Secret's data, whatever its key is called."""
    if "kind: Secret" not in text:
        return
    for data in compiled(r"\b(?:stringD|d)ata:(?=\s)").finditer(text):
        above = text_before(text, data.start(), LONGEST).rpartition("apiVersion:")[2]
        below = text[data.end() : data.end() + LONGEST].partition("apiVersion:")[0]
        if not compiled(r"kind: Secret\s").search(f"{above}{below}\n"):
            continue
        for line_start, line_end in lines_below(text, data.end()):
            if key := compiled(r"[\w.-]+: +(?![|>])").match(text, line_start, line_end):
                yield from _secret_at(text, key.end())


def _long_words(text: str) -> Iterator[re.Match[str]]:
    """Yield what `finditer` would, several times as fast."""
    shape, end = text.encode("ascii", "replace").translate(_SAME_LETTER), 0
    while (start := shape.find(b"a" * 14, end)) >= 0:
        match = compiled(_LONG_WORD).match(text, start)
        assert match
        end = match.end()
        yield match


def _random_words(text: str) -> Iterator[Span]:
    for match in _long_words(text):
        if match[0].islower() or match[0].isdecimal():
            continue
        above = text_before(text, match.start(), 100)
        before = above.rstrip(_IN_A_LONG_WORD)
        word = above[len(before) :] + match[0]
        if not value_looks.is_unmistakably_random(word):
            continue
        # A linker's symbol or a path is random only in parts, and a diagnosis may depend on it. An id is no secret.
        in_a_path = word.startswith("/") or ("/" in word and before.endswith("."))
        is_an_id = compiled(r"""(?i)id["']?[=:] ?["']?$""").search(before[-8:])
        if not ("_Z" in word[:3] or in_a_path or is_an_id):
            yield Span(match.end() - len(word), match.end(), "secret", word, is_guess=True)
