"""The private parts of a path. A folder stays only if it is the system's or a package's, whatever it is called."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from diagtools.engines.registry import ANY_ENGINE
from diagtools.facts.redact.file_names import is_a_plain_name
from diagtools.facts.redact.finder import ALIAS, ANY_ALIAS, Span
from diagtools.facts.redact.hints import compiled, hints
from diagtools.facts.redact.model_names import HUB_ID, names_a_model, own_words
from diagtools.facts.redact.name_meanings import words
from diagtools.facts.redact.personal import is_personal
from diagtools.facts.redact.unescaped import Reading
from diagtools.facts.redact.value_looks import is_an_id
from diagtools.facts.redact.vocabulary import is_known

_LONGEST = 1000  # of a part. No file system allows as much.
_LETTER = r"""[^\s\0/\\:'"`,;()\[\]{}<>|=*?&\#\u3000-\u303f\uff00-\uffef]"""
_NAME = rf"(?:{_LETTER}|{ANY_ALIAS}|\\[ ]|\$\{{\w+\}}){{1,{_LONGEST}}}"
# Without quotes, a space goes on with the name only between capitals: /Users/Ann Lee/, /OneDrive - Acme Corp/
_WITH_SPACES = rf"[^\W\d_a-z]{_LETTER}{{0,40}}(?:[ ](?:-[ ]|[a-z]{{2,3}}[ ])?[^\W\d_a-z]{_LETTER}{{0,40}}){{1,4}}"
_QUOTED_NAME = rf"{_NAME}(?:[ ]\(?(?!--){_NAME}\)?){{0,6}}"
_PATH = rf"/(?:{_WITH_SPACES}/|{_NAME}/|/){{0,200}}(?:{_NAME})?"
_QUOTED_PATH = rf"""(?:/+{_QUOTED_NAME}){{1,200}}/?(?=["'`]|\n\0)"""
_WINDOWS_PATH = (
    r"(?:(?<![\w\\])[A-Za-z]:|(?<![\w\\])\\{1,2}(?=\\{1,2}[\w.$-]{2,}\\))"  # C: or the start of \\server\share
    rf"(?:\\{{1,4}}{_QUOTED_NAME}(?=\\|[\"'`>]|\n\0)|[\\/]{{1,4}}{_NAME}){{1,200}}"
)
_WINDOWS_HINTS = hints(r"\\")
# What stands before the first slash: ~, $HOME, -I, or the first folder of a relative path.
_BEFORE_THE_SLASH = rf"(?:{_LETTER}|{ANY_ALIAS})*$"
_A_START = r"|~.*|\.{1,3}|\$.*|-[A-Za-z]|-isystem"
_PART = r"(?:[^/\\]|\\[ ](?=\S))+"

# All that is below one of these is public.
_INSTALLED = (
    r".*-packages|cached_ops|huggingface\.co|hf\.co|hf-mirror\.com|modelscope\.cn"
    rf"|docs\.(?:{ANY_ENGINE}|nvidia|pytorch|python|ray)\.(?:ai|io|com|org)"
)
# Below one of these, a folder stays if the engines know its words. People keep their own files there too.
_OF_SOFTWARE = rf"""(?ix)
    \.? (?: {ANY_ENGINE} | (?:py)?torch | triton | transformers | huggingface | modelscope | nvidia | cutlass | nccl
          | fmha | nvshmem | aiter | torch_npu | ascend | tvm[-_]ffi | flash[-_](?:attn|attention|mla)
          | sgl[-_]kernel | deep_?(?:gemm|ep) | cuda | rocm | python | ray | csrc | aten | c10 | third_party
          | vllm-openai )
        (?: [-_]?v?\d[\d.]* )?
  | usr | dev | proc | sys | etc | s?bin | lib(?:32|64|exec)? | include | \.cache | v\d | api
"""
# These say nothing, and neither do they make what is below them public.
_USUAL = words(
    ". .. ... home root users mnt media opt srv var run tmp local share src build data models model workspace app "
    "scratch logs log cache hub snapshots stubs compat targets venv .venv env envs .local conda .conda miniconda "
    "anaconda miniforge sgl-workspace vllm-workspace appdata windows path to secrets webhooks"
)
_MADE_BY_A_TOOL = r"""(?x)
    [A-Za-z]:? | \d{1,4} | v?\d+(?:\.\d+)+[\w.+]{0,20} | \d{2,3}[af]   # a drive, a count, a version, a GPU's target
  | \$\{?\w+\}? | tmp\w{8} | (?:nccl-|psm_)\w{6,8}
  | (?:torchinductor_|pytest-of-|hsperfdata_).*                     # the user's name is found elsewhere
  | models--.+--.+ | [0-9a-f]{40}                                   # the hub's cache, and a revision in it
"""
# A library, or a file that a compiler reads or writes. A diagnosis may rest on its name.
LIBRARY_FILE = r"[\w.+-]+\.(?:so(?:\.\d+)*|dll|dylib|a|o|cubin|whl|cu|cuh|c|cc|cpp|h|hpp|inl|pyx|pxi)"
_OF_A_DATA_FILE = r"\.(?:jsonl?|txt|csv|ya?ml|log|pdf|xlsx?|docx?|png|jpe?g|bin|pt|safetensors|gguf|sh|jinja|parquet)$"
_WITH_A_SUFFIX = r"(?P<stem>.+?)(?:\.tar)?\.(?:[A-Za-z][A-Za-z0-9]{0,4}|safetensors|jinja2)"


def private_folders(reading: Reading) -> Iterator[Span]:
    """Yield the names of the folders and files that are somebody's own.

    >>> [span.value for span in private_folders(Reading("/data/ann/venv/lib/python3.12/site-packages/ours/a.py"))]
    ['ann']
    """
    text = reading.text
    for start, end in _paths(reading):
        for part_start, part_end, kind in private_parts(text[start:end]):
            yield Span(start + part_start, start + part_end, kind, text[start + part_start : start + part_end])


def _paths(reading: Reading) -> Iterator[tuple[int, int]]:
    text, end = reading.text, 0
    while match := compiled(_PATH).search(text, end):
        start = match.start()
        end_before = end
        end = match.end()
        before = text[max(end_before, start - 100) : start]
        if before.endswith("<"):
            continue  # </a>
        if before and not before[-1].isspace():
            start -= len(_first_folder(before.rpartition(" ")[2]))
        is_quoted = text.endswith(("'", '"', "`", "=", "\0\n"), 0, start) and text.startswith(" ", end)
        if is_quoted and (whole := compiled(_QUOTED_PATH).match(text, match.start())):
            # A relative path that goes on after a space is more often a sentence: "and/or more"
            is_a_path = start == match.start() or compiled(_OF_A_DATA_FILE).search(whole[0])
            end = whole.end() if is_a_path else end
        yield start, start + max(1, len(text[start:end].rstrip(".!")))
    for start, end in reading.lines_with(_WINDOWS_HINTS):
        yield from (match.span() for match in compiled(_WINDOWS_PATH).finditer(text, start, end))


@functools.lru_cache(1024)
def _first_folder(before: str) -> str:
    name = compiled(_BEFORE_THE_SLASH).search(before)[0].rpartition("@")[2]  # type: ignore[index]
    return "" if compiled(_A_START).fullmatch(name) else name


@functools.lru_cache(1024)
def private_parts(path: str) -> tuple[tuple[int, int, str], ...]:
    """Return the start, the end and the kind of each private name in one path."""
    is_a_url = path.startswith("//")
    is_relative = not path.startswith(("/", "\\", ".")) and path[1:2] != ":"
    if is_relative and (_is_a_public_name(path) or is_a_plain_name(path)):
        return ()
    parts = list(compiled(_PART).finditer(path))
    found: list[tuple[int, int, str]] = []
    # What is relative may be no path at all (fp16/bf16/fp8), or a source file in some project (misc/socket.cc).
    depth_in_software = 1 if is_relative and not compiled(_OF_A_DATA_FILE).search(path) else 0
    for part in parts:
        name = part[0]
        is_last = part.end() == len(path)
        if compiled(_INSTALLED).fullmatch(name):
            break
        if compiled(_OF_SOFTWARE).fullmatch(name):
            depth_in_software += 1
        elif is_a_url and part is parts[0] and compiled(r"[.<@]|^localhost").search(name):
            depth_in_software = 0 if is_personal(name) else 1  # the host itself is replaced elsewhere
        elif is_relative and part is parts[0] and "." in name and not is_personal(name):
            depth_in_software = 1  # github.com/org/fork
        elif _is_usual(name) or (is_last and compiled(LIBRARY_FILE).fullmatch(name)):
            continue
        elif (depth_in_software or (is_last and len(parts) == 1)) and _is_plain(name) and not names_a_model(name):
            depth_in_software += 1
        elif is_last and (file := compiled(_WITH_A_SUFFIX).fullmatch(name)) and not names_a_model(name):
            is_a_module = depth_in_software > 1 and name.endswith(".py") and not is_a_url
            if not (is_a_module or _is_plain(file["stem"])):
                found.append((part.start(), part.start() + file.end("stem"), "file"))
        else:
            private = _in_a_folders_name(part, is_in_software=depth_in_software > 1)
            found += private
            depth_in_software = 0 if private else depth_in_software
    return tuple(found)


def _is_a_public_name(relative: str) -> bool:
    """A model on the hub, or a file that is named from its package on."""
    is_a_module = compiled(r"[A-Za-z_]\w*/[\w./+-]+\.py[xi]?").fullmatch(relative)
    is_two_names = compiled(HUB_ID).fullmatch(relative)
    is_a_file = compiled(r"\.[a-z]{2,11}$").search(relative)
    return bool(is_a_module or (is_two_names and not is_a_file and not relative.partition("/")[0].isdecimal()))


def _is_usual(name: str) -> bool:
    if compiled(_MADE_BY_A_TOOL).fullmatch(name) or ALIAS.search(name):
        return True
    return compiled(r"\d{1,2}$").sub("", name.lower()) in _USUAL


def _is_plain(name: str) -> bool:
    return " " not in name and is_known(name) and not is_an_id(name) and not compiled(r"\d{7}").search(name)


def _in_a_folders_name(part: re.Match[str], *, is_in_software: bool) -> list[tuple[int, int, str]]:
    name = part[0]
    if not names_a_model(name):
        return [(*part.span(), "folder")]
    if is_in_software and is_known(name):
        return []  # vllm/models/qwen3_next_mtp.py
    name = compiled(r"\.(?:gguf|json|jinja|safetensors|py|ya?ml|log|sh)$").sub("", name)
    return [(part.start() + start, part.start() + end, "folder") for start, end in own_words(name)]
