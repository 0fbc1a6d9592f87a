"""Read what the reporter has tried already from their sentences, so that it is not asked for again.

>>> texts = ["It still crashes with `--enforce-eager`.", "Should I set NCCL_P2P_DISABLE=1?"]
>>> read_tried([Line("report", number, text) for number, text in enumerate(texts, 1)], "vllm")
(Tried(name='enforce_eager', value=None, is_removed=False, in_vain=True),)
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from diagtools.engines import flags
from diagtools.engines.flag_aliases import common_name
from diagtools.engines.registry import SERVERS
from diagtools.facts.tried import KERNEL_LOG, NEW_ENVIRONMENT, NEWEST_RELEASE, Tried
from diagtools.ingest.parse.launch.command_words import ANY_COMMAND
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.ingest.parse.prose.introductions import ENGINE_VARIABLE
from diagtools.util.lazy_pattern import lazy_pattern

_MOST_LINES, _LONGEST_LINE, _MOST_KEPT = 2000, 1200, 40
_SETTING = lazy_pattern(
    rf"(?<![\w-])(?P<name>--[a-z][\w.-]*\w|{ENGINE_VARIABLE}|(?:AMD|ASCEND)_\w+|PYTHONFAULTHANDLER|MAX_JOBS"
    r"|(?:enforce|disable|enable)-[\w-]*\w|[a-z]+_\w+)(?:`?(?: to `?|[= ])(?P<value>[\w.]*\w))?",
    re.ASCII,
)
_OFF = r"(?:without|w/o|no|disabl\w+|turn\w* off|switch\w* off|remov\w+|dropp\w+|关闭|关掉|禁用) ?(?:the |using )?"
_IS_OFF = r"s? (?:is |are |was |were )?(?:turned )?(?:off|disabled)"
_SPECULATION, _GRAPHS, _CACHING = (
    r"(?:speculat\w+|spec[ -]decod\w+|mtp|eagle\d?)",
    "cuda[ -]?graph",
    r"(?:prefix|radix)[ -]cach\w+",
)
_IN_WORDS = {
    Tried("enforce_eager"): rf"{_OFF}{_GRAPHS}|{_GRAPHS}{_IS_OFF}|\beager mode|\bin eager\b",
    Tried("speculative_config", is_removed=True): rf"{_OFF}{_SPECULATION}|{_SPECULATION}(?: decoding)?{_IS_OFF}",
    Tried("disable_radix_cache"): rf"{_OFF}{_CACHING}|{_CACHING}{_IS_OFF}",
    Tried("kv_cache_dtype", is_removed=True): r"(?:bf16|bfloat16|fp16|auto|default) kv[ -]?cache",
    Tried("CUDA_LAUNCH_BLOCKING"): r"launch[ -]blocking|blocking launch|synchronous launch",
    Tried(NEW_ENVIRONMENT): r"(?:fresh|clean|new) (?:conda |virtual |python )?(?:v?env|install|container)|re-?install",
    Tried(NEWEST_RELEASE): r"(?:latest|newest) (?:release|version|main|nightly|image)|on (?:current |today's )?main\b",
    Tried(KERNEL_LOG): r"\bdmesg\b|\bxids?\b",
}
_MAY_NAME_ONE = lazy_pattern(r"[-_]|graph|eager|spec|mtp|eagle|cach|block|env|install|container|est | main|dmesg|xid")
_IN_VAIN = lazy_pattern(
    r"\bstill\b|\bsame\b|\bpersist|\beven (?:with|after|when|if|though)|regardless|no matter|\bignored\b|\bneither\b"
    r"|(?:no|not?|n't) (?:\w+ ){0,2}(?:help|effect|differen|change|fix|solve|resolve|work|luck|avail|respect|honou?r)"
    r"|\balso (?:fail|crash|happen|occur|reproduc|hang)|(?:fails|crashes|hangs) (?:too|as well)|with (?:and|or) without"
    r"|\bequally\b|(?:changes|changed|does) nothing|only delay|every time|\| *(?:crash|fail|hang|oom)"
    r"|unchanged|ineffective|❌|仍然|还是|依然|无效|没有?用|不生效"
)
_WAS_DONE = lazy_pattern(
    r"\b(?:tried|tested|ran|re-?ran|used|added|enabled|disabled|checked|taken|captured|obtained|collected|already)\b"
    r"|\b(?:i|we)(?:'ve| have)? (?:also )?set\b|\b(?:with|without|after|under|by|when|setting|adding|passing|using)\b"
    r"|\b(?:helps?|works?|fix(?:es|ed)|avoids|shows?|clean|no xid)\b|goes away|^\|"
    r"|\b(?:remov|disabl|rais|increas|lower|reduc)(?:ed|ing)\b|✅|试过|尝试|加上|加了|设置"
)
_NOT_DONE = lazy_pattern(
    r"(?:not|n't|never|yet to) (?:yet |been able to )?(?:tri|try|test|run|set|use|check)"
    r"|\b(?:can't|cannot|unable to) (?:try|test|run|use|set)"
    r"|\b(?:will|going to|plan to|should|could you|can you)\b"
    r"|\b(?:maybe|might|consider|please|next time|suggest\w*|recommend\w*)\b"
    r"|^\W*(?:\d\. )?(?:try|run|re-?run|use|set|disable|add|pass)\b|\btry (?:to|passing|setting)"
    r"|for details\)"
)
_REMOVES = lazy_pattern(
    r"(?<!with and )(?<!with or )"
    r"(?:without|w/o|remov\w+|dropp?\w*|unset\w*|n't (?:pass|set|use)|去掉)\W{0,4}(?:the |using )?\W?$"
)
_LIST_OF_TRIALS = lazy_pattern(r"(?:tried|attempted|attempts|ruled out|not help|n't help|no effect|尝试)[^.]{0,40}$")
_PRINTED = lazy_pattern(r'\[pip|\[conda|File "|[^:]{1,60}: {3}|[\w.]*(?:Error|Warning|Exception): ')
_ITEM = lazy_pattern(r"(?:[-*+|]|\d{1,2}[.)]) ")
_END_OF_A_SENTENCE = lazy_pattern(r"(?<=[.;!?]) |(?<=[。\uff1f\uff1b])")
_OF_THE_CONTAINER = ("--ipc", "--shm-size")
_KEPT_VALUE = lazy_pattern(r"\d{1,12}(?:\.\d+)?|(?i:true|false|info|trace)")


def read_tried(lines: Sequence[Line], engine: str | None) -> tuple[Tried, ...]:
    """Return what the sentences among a report's lines say was tried."""
    found: dict[Tried, None] = {}
    for sentence, heading in _sentences(lines):
        lowered = sentence.lower()
        in_vain = bool(_IN_VAIN.search(lowered) or (_IN_VAIN.search(heading) and not _WAS_DONE.search(lowered)))
        is_a_question = lowered.endswith(("?", "\uff1f")) and not in_vain
        if (
            is_a_question
            or not (in_vain or heading or _WAS_DONE.search(lowered))
            or (not heading and _NOT_DONE.search(lowered))
        ):
            continue
        named = [
            *_settings_in(sentence, engine),
            *(what for what, words in _IN_WORDS.items() if re.search(words, lowered)),
        ]
        found |= dict.fromkeys(Tried(one.name, one.value, one.is_removed, in_vain) for one in named)
    if any(" NCCL INFO " in line.text for line in lines):  # the log itself shows this one
        found[Tried("NCCL_DEBUG")] = None
    return tuple(found)[:_MOST_KEPT]


def _sentences(lines: Sequence[Line]) -> Iterator[tuple[str, str]]:
    """Yield each sentence that a person wrote, with the heading if it is an item of a list of things tried."""
    heading, is_fenced = "", False
    for line in [line for line in lines if line.text and not line.prefix][:_MOST_LINES]:
        text = line.text.strip()
        is_fenced ^= text.startswith("```")
        if is_fenced or len(text) > _LONGEST_LINE or _PRINTED.match(text):
            continue
        lowered = text.lower()
        if not _ITEM.match(text):
            heading = ""
        is_the_templates = not heading and text.startswith(("- [ ]", "- [x]", "- [X]", "* [ ]", "* [x]"))
        if _MAY_NAME_ONE.search(lowered) and not (is_the_templates or ANY_COMMAND.search(text)):
            yield from ((sentence, heading) for sentence in _END_OF_A_SENTENCE.split(text))
        if not heading and (text.startswith("#") or text.rstrip("*").endswith((":", "\uff1a")) or text.endswith("**")):
            heading = lowered if _LIST_OF_TRIALS.search(lowered) and not _NOT_DONE.search(lowered) else ""


def _settings_in(sentence: str, engine: str | None) -> Iterator[Tried]:
    servers = [engine] if engine in SERVERS else list(SERVERS)
    for setting in _SETTING.finditer(sentence):
        name, value = setting["name"], setting["value"]
        if not name.isupper():
            flag = f"--{name.lstrip('-')}"
            server = next((server for server in servers if server and flags.is_known(server, flag)), None)
            name = common_name(flags.option_of(flag, server))
            if server is None and flag not in _OF_THE_CONTAINER:
                continue
            value = None if server and flags.is_a_switch(server, name) else value
        is_kept = value and (_KEPT_VALUE.fullmatch(value) or name.lower().endswith(("backend", "dtype")))
        is_secret = re.search("(?i)key|token(?!s)|pass|secret", name)
        is_removed = bool(_REMOVES.search(sentence[: setting.start()].lower()))
        yield Tried(name, value if is_kept and not is_secret else None, is_removed)
