"""Which user and host names are worth hiding."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from diagtools.facts.redact.finder import Span
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.name_meanings import words
from diagtools.facts.redact.value_bounds import Value
from diagtools.facts.redact.value_looks import ORDINARY_WORDS, is_placeholder

# No customer has a name under these. A cloud's domains, which do contain customers' names, are not here.
_PUBLIC_DOMAINS = words(
    "localhost github.com githubusercontent.com gitlab.com gitee.com huggingface.co hf.co hf-mirror.com modelscope.cn "
    "vllm.ai flashinfer.ai sglang.ai sglang.io lmsys.org pytorch.org triton-lang.org ray.io nvidia.com nvcr.io amd.com "
    "intel.com hiascend.com python.org pypi.org pypa.io pythonhosted.org astral.sh anaconda.org anaconda.com docs.rs "
    "pydantic.dev tiangolo.com readthedocs.io w3.org json-schema.org docker.com docker.io ghcr.io quay.io k8s.io "
    "kubernetes.io ubuntu.com debian.org launchpad.net kernel.org gnu.org llvm.org apache.org arxiv.org wikipedia.org "
    "stackoverflow.com reddit.com zhihu.com youtube.com google.com microsoft.com openai.com anthropic.com mistral.ai "
    "deepseek.com openrouter.ai wandb.ai discord.com hooks.slack.com api.telegram.org mirrors.aliyun.com "
    "tuna.tsinghua.edu.cn openaipublic.blob.core.windows.net storage.googleapis.com s3.amazonaws.com"
)
# Accounts and words that name no person. A diagnosis depends on several of them.
_COMMON_WORDS = words(
    "root user users admin app local lib bin share src data models workspace python torch vllm flashinfer sglang ray "
    "triton nvidia cuda gpu cpu docker none null true false auto default tmp host hostname node server git oauth2 "
    "token __token__ x-access-token assistant system unknown all self linux nobody home opt apps test "
    "staff wheel video render nogroup "
    "model cache public ubuntu ip miniconda3 anaconda3 sgl-workspace vllm-workspace p2phandshake"
)
_SOURCE_FILE = r".+\.(?:py|cc|cpp|cu|cuh|h|hpp|so|md)"  # [core.py:12] looks like [host:pid]
_FULL_NAME = r"[A-Z][\w-]+(?: [A-Z][\w.-]*){1,2}"
_VARIABLE = r"(?i)(?:args|self)\.\w+|\w+_(?:addr|address|ip|host)"
HOST = r"[A-Za-z0-9](?:[\w.-]{0,251}\w)?"
USER = r"\w(?:[\w.-]{0,62}\w)?"


@functools.lru_cache(4096)
def is_personal(name: str) -> bool:
    """Return whether a user or host name could identify someone, unlike `root` or `github.com`."""
    lowered = name.lower()
    labels = lowered.split(".")
    if len(name) < 2 or lowered in _COMMON_WORDS or lowered in ORDINARY_WORDS or is_placeholder(name):
        return False
    if any(".".join(labels[start:]) in _PUBLIC_DOMAINS for start in range(max(0, len(labels) - 5), len(labels))):
        return False
    return any(map(str.isalpha, name)) and not compiled(_SOURCE_FILE).fullmatch(name) and not lowered.startswith("0x")


def names_in(text: str, value: Value, kind: str, *, may_be_a_word: bool = True) -> Iterator[Span]:
    r"""Yield the user or host names in a setting's value.

    Examples of values: `gpu-1:29500,gpu-2:29500`, `gpu-[01-04]`, `ann(1001)`, `CORP\ann`.
    """
    found = text[value.start : value.end]
    for start, end in _places_of_names(found, kind, value.is_quoted):
        name = found[start:end]
        is_a_word = not compiled(r"\d|-" if kind == "host" else r"\d|[.-]").search(name) or "_" in name
        if may_be_a_word or not is_a_word or " " in name or text.startswith("(", value.start + end):
            yield Span(value.start + start, value.start + end, kind, name)


@functools.lru_cache(1024)
def _places_of_names(value: str, kind: str, is_quoted: bool) -> tuple[tuple[int, int], ...]:
    if "://" in value or "@" in value or is_placeholder(value):
        return ()  # a URL and an e-mail address are taken apart elsewhere
    if kind == "user" and is_quoted and compiled(_FULL_NAME).fullmatch(value):
        return ((0, len(value)),)
    if " " in value or compiled(_VARIABLE).fullmatch(value):
        return ()
    one_name = (
        r"(?:^|(?<=[,\\]))\.?"  # at the start, or after a comma or a Windows domain
        rf"(?P<name>{HOST if kind == 'host' else USER})"
        r"(?=$|[,:\\]|\.$|/\d|\(\d|-?\[\d)"  # at the end, or before the next name or a number
    )
    return tuple(match.span("name") for match in compiled(one_name).finditer(value) if is_personal(match["name"]))
