"""What stays of a setting's value: numbers, switches, choices, models' ids, and paths without their private parts."""

from __future__ import annotations

from diagtools.facts.launch import is_variable
from diagtools.facts.redact.finder import ALIAS, Span
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.model_names import names_a_model, own_words
from diagtools.facts.redact.strange_words import all_strange_words
from diagtools.facts.redact.value_looks import is_an_id, is_placeholder
from diagtools.facts.redact.vocabulary import is_known

# The variables that an engine, a library below it or a compiler reads. Any other is the reporter's own business.
_READ_BY_THE_STACK = r"""(?x)
    (?: VLLM | SGLANG | SGL | FLASHINFER | (?:PY)?TORCH\w* | TRITON | CUDA\w* | CUBLAS\w* | CUDNN | NVIDIA | NVCC
      | [NRH]?CCL | NVSHMEM | GLOO | UCX | FI | OMP | MKL | HIP | ROC[MR] | HSA | AITER | ASCEND | ZE | ONEAPI | SYCL
      | IGC | I_MPI | DG | DEEPEP | NIXL | MOONCAKE | MC | LMCACHE | RAY | HF | TRANSFORMERS | CMAKE | LD ) _\w+
  | (?:C|PYTHON|LIBRARY_)?PATH | CC | CXX | MAX_JOBS | MASTER_(?:ADDR|PORT) | PYTHON[A-Z]+
"""
# A release that is newer than our list of words has new choices, and a misspelt one may be the very fault.
_TAKES_A_CHOICE = r"""(?ix)
    (?:^|[_.]) (?: backend | dtype | mode | policy | parser | algo(?:rithm)? | method | quantization | task | runner
                 | convert | impl | strategy | layout | type | level | format | device | devices | connector | proto
                 | custom_ops | architectures? | arch | arch_list | subsys | hca | conf | pattern
                 | require_cuda ) $
"""
_NAMES_A_MODEL = r"(?:^|[_.])(?:model|tokenizer|draft)(?:_path|_name)?$"
_FREE_TEXT = (
    r"(?i)(?:^|[_.])(?:prompts?|message|description|comment|notes?|tags?|labels?|headers|attributes|metadata|origin)$"
)
_NAMES_A_LABEL = (
    r"(?i)(?:^|[_.])(?:(?<!product_)name|code|pin|id|number|account|phone|project|entity|tenant|team|namespace|bucket)$"
)
_HUB_ID = r"[A-Za-z0-9][\w.-]*/[\w.-]+(?::[\w.-]+)?"  # a GGUF repository takes :Q4_K_M
_SHORT_NUMBER_OR_SWITCH = r"(?i)-?\d{1,5}(?:\.\d{1,5})?|\d{1,2}(?:,\d{1,2})+|true|false|none|"


def private_in_a_setting(name: str, value: str, *, is_read_by_a_rule: bool = False) -> list[Span]:
    """Return the parts of a setting's value that do not stay. Patterns and paths have been replaced before this.

    >>> [span.value for span in private_in_a_setting("OTEL_SERVICE_NAME", "billing-search")]
    ['billing-search']
    >>> private_in_a_setting("attention_backend", "NEWFANGLED"), private_in_a_setting("model", "ann/ours-7B")
    ([], [])
    """
    if compiled(_SHORT_NUMBER_OR_SWITCH).fullmatch(value) or ALIAS.fullmatch(value) or is_placeholder(value):
        return []
    whole = [Span(0, len(value), "text", value)]
    if is_variable(name) and not (is_read_by_a_rule or compiled(_READ_BY_THE_STACK).fullmatch(name)):
        return [] if compiled(r"[a-z]{1,16}|[A-Z]{1,16}").fullmatch(value) and is_known(value) else whole
    if compiled(_FREE_TEXT).search(name) or _is_a_sentence(value):
        return whole
    if compiled(_NAMES_A_LABEL).search(name) and not names_a_model(value) and "/" not in value:
        return [Span(0, len(value), "name", value)]
    if compiled(_NAMES_A_MODEL).search(name):
        if compiled(_HUB_ID).fullmatch(value):
            return []
        if names_a_model(value) and compiled(r"[\w.-]+").fullmatch(value):
            return [Span(start, end, "name", value[start:end]) for start, end in own_words(value)]
    if name.endswith("revision") and compiled(r"[0-9a-f]{7,40}|refs/pr/\d+").fullmatch(value):
        return []
    is_a_choice = compiled(r"""[\w+:;,.^<>=\[\]" -]+""").fullmatch(value) and not is_an_id(value)
    if is_a_choice and (is_read_by_a_rule or compiled(_TAKES_A_CHOICE).search(name)):
        return []
    return all_strange_words(value)


def _is_a_sentence(value: str) -> bool:
    return bool(compiled(r"[^\W\d_]{2},? [^\W\d_]{2,},? [^\W\d_]{2}|\{%|\{\{").search(value))
