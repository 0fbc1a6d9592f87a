"""Undo what terminals, web pages and log shippers do to text. No line break is added or removed."""

from __future__ import annotations

import json
import re
import unicodedata

from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import UNSEEN

MAX_LINE = 20_000
BREAK = "\r"  # between two lines that share a number

# A colour code's ESC survives a paste as itself, as a replacement mark, spelled out, or not at all.
_ESCAPE = r"""(?x)
    (?: \x1b | \ufffd | ␛ | ← | \^\[                         # ESC, or a mark for it
      | \#033 | \\033 | \\x1[bB] | \\u001[bB] | \\e          # spelled out
      | <0x1b> | &\#27;
      | \?(?=\[[\d;]{1,30}m)
    ) \[ [\d;?]{0,30} [A-Za-z]
  | \x1b\] [^\x07\x1b\n]{0,2000} (?:\x07|\x1b\\)             # a title or a link
  | \[ \d{0,2} (?:;\d{1,3}){0,4} (?<!\[) m (?!s?\])          # no ESC, but not [5ms]
"""
_MAY_BE_COLOURED = lazy_pattern(r"\[[\d;]{1,30}m")
_ENTITY = lazy_pattern(r"&(?:amp;)?(?:lt|gt|amp|quot|nbsp|apos|#\d{2,3}|#x[0-9a-fA-F]{2});")
_TAG = lazy_pattern(
    r"</?(?:details|summary|code|pre|p|div|span|strong|em|li|ul|h[1-6]|blockquote|a(?= href|>))"
    r"(?: [^<>\n]{0,500})?>"  # its attributes
)
_LINE_TAG = lazy_pattern(r"<br ?/?>|</p><p>|</div><div>")
_LINK = lazy_pattern(r"\[([^\[\]\n]{1,400})\]\(https?://[^\s()]{1,600}\)")
_BOLD_DUNDER = lazy_pattern(r"\*\*(init|call|main|getattr|getitem|new|post_init|enter|exit)\*\*")
_TYPOGRAPHY = {
    "\xc2\xa0": " ",
    "\xa0": " ",
    "\u202f": " ",
    "\u3000": " ",
    "\u2018": "'",
    "\u2019": "'",
    "\u201c": '"',
    "\u201d": '"',
    # The same from a legacy code page. Its other bytes outside ASCII are dropped with the control characters.
    **dict.fromkeys("\udca0\udcff", " "),
    **dict.fromkeys("\udc91\udc92", "'"),
    **dict.fromkeys("\udc93\udc94", '"'),
    **dict.fromkeys("\udc96\udc97", "-"),
}
_PLACEHOLDERS = lazy_pattern(
    r"(?:Your|The) output of `?(?:python collect_env\.py|above commands|commands above)`?(?: here)?"
)
# 53%|███ | 27/51 [00:06<00:05, 4.1it/s]ValueError: no room
_PROGRESS_BAR = lazy_pattern(r"%\|[^|\n]{0,300}\| *[\d./]{1,40} \[[^\]\n]{1,200}\](?=[^\r\n])")
# Loading(Worker_TP0 pid=12) INFO ...
_GLUED_PROCESS = lazy_pattern(
    r"\((?<=[^\s*`>]\()"  # a bracket right after other text
    r"(?=[A-Za-z][\w .=:-]{0,60} pid=\d+(?:, ip=[^)]{1,60})?\)"  # the process
    r" (?:INFO|WARNING|ERROR) )"
)
_JSON_RECORD = lazy_pattern(r'\n(\{"[^\n]*)')
_MESSAGE_KEYS = ("log", "message", "msg", "textPayload", "MESSAGE", "exc_info", "exception", "traceback", "stack_trace")
_UNSEEN = lazy_pattern(f"[{UNSEEN}]")
_CONTROLS = bytes(set(range(32)) - set(b"\t\r\n")) + b"\x7f"


def undamaged(text: str) -> str:
    """Return the text without colour codes, HTML, Markdown escapes, JSON log records and other damage from pasting.

    >>> undamaged("^[[1;36m(Worker pid=1)^[[0;0m ready")
    '(Worker pid=1) ready'
    >>> undamaged('<pre class="log">ValueError: a &gt; b</pre>')
    'ValueError: a > b'
    >>> undamaged("Loading(Worker_TP0 pid=12) INFO done").split(BREAK)
    ['Loading', '(Worker_TP0 pid=12) INFO done']
    """
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if '{"' in text:
        text = _JSON_RECORD.sub(lambda record: "\n" + unwrapped_record(record[1]), "\n" + text)[1:]
    if "&" in text:
        text = _ENTITY.sub(_character, _without_markup(text)) if "<" in text else _ENTITY.sub(_character, text)
    elif "<" in text:
        text = _without_markup(text)
    if "\x1b" in text or _MAY_BE_COLOURED.search(text):
        text = re.sub(_ESCAPE, "", text)
    text = _without_markdown(text)
    if "\n~~~" in text:
        text = re.sub(r"(?m)^~~~(?=[a-z]*\r?$)", "```", text)  # Markdown's other fence
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)  # macOS writes an accent apart from its letter
        for typeset, plain in _TYPOGRAPHY.items():
            text = text.replace(typeset, plain)
    if not text.isascii() or len(text.encode().translate(None, _CONTROLS)) < len(text):
        text = _UNSEEN.sub("", text)
    if "output of " in text:
        text = _PLACEHOLDERS.sub("", text)
    # A progress bar leaves its line open, and another process may write right after it.
    if "%|" in text:
        text = _PROGRESS_BAR.sub(rf"\g<0>{BREAK}", text)
    if " pid=" in text:
        text = _GLUED_PROCESS.sub(f"{BREAK}(", text)
    return text


def _without_markup(text: str) -> str:
    return _TAG.sub("", _LINE_TAG.sub(BREAK, text))


def _without_markdown(text: str) -> str:
    if "](" in text:
        text = _LINK.sub(r"\1", text)
    if "**" in text:
        text = _BOLD_DUNDER.sub(r"__\1__", text)
    # In a Windows path a backslash before an underscore is no escape.
    return re.sub(r"\\([_*\[\]#<>|~])", r"\1", text) if "\\_" in text and ":\\" not in text else text


def _character(entity: re.Match[str]) -> str:
    import html

    return html.unescape(html.unescape(entity[0])).replace("\n", BREAK)


def unwrapped_record(record: str) -> str:
    """Return the message in one record of a JSON log, or the record itself if it has none.

    Docker, journald and structured loggers write such records.

    >>> unwrapped_record('{"level": "error", "message": "no room"}')
    'ERROR no room'
    """
    try:
        fields = json.loads(record)
    except (ValueError, RecursionError):
        return record
    said = "\n".join(fields[key] for key in _MESSAGE_KEYS if isinstance(fields.get(key), str))
    level = str(fields.get("levelname") or fields.get("level")).upper()
    prefix = f"{level} " if level in ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL") else ""
    return BREAK.join(prefix + line for line in said.rstrip("\n").split("\n")) if said else record
