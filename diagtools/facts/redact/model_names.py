"""What may stay of a model's local name. The rules read its family, its size and its number format."""

from __future__ import annotations

from collections.abc import Iterator

from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.name_meanings import words

# None of these is a word of everyday speech. Those that are count only with a number: falcon-7b, phi4.
_FAMILY = (
    r"(?:code|tiny)?llama|qwen|qwq|deepseek|kimi|(?:chat)?glm|gemma|gpt(?:[-_]?oss)?|m[a-z]{1,4}stral|mixtral|pixtral"
    r"|minimax|minicpm|nemotron|[jm]amba|longcat|mimo|intern(?:lm|vl)|smollm|olmoe?|lfm|llava|baichuan|hunyuan"
    r"|exaone|llada|starcoder|bge|dflash|nextn"
    r"|(?:falcon|granite|phi|opt|yi|step|ernie|eagle|grok|wan|flux|ling|seed)(?=[-_.]?[a-z]?\d)"
)
_SIZE = r"a?\d+(?:[.x]\d+)?b(?![a-z])"  # 8B, A3B, 8x7B, 0.5B
_OF_ITS_KIND = words(
    "instruct chat base thinking reasoning distill distilled draft assistant coder code math vision omni audio next "
    "moe dense hybrid mini nano tiny lite small medium large max pro plus air flash turbo super ultra scout maverick "
    "exp terminus preview embed embedding reranker guard model models lora mtp meta nvidia google openai moonshotai "
    "zai org awq gptq gguf bnb bit int nvfp mxfp afp quant quantized dynamic block channel marlin oss ocr "
    "finetune finetuned sft dpo merged checkpoint eagle"
)
HUB_ID = r"[A-Za-z0-9][\w-]*/[\w.-]+"
_PIECE = r"(?<![^\W_])[^\W_]+"


def names_a_model(name: str) -> bool:
    """Return whether a name has a model's family or size in it.

    >>> [names_a_model(name) for name in ("DeepSeek-V3", "ours-8B", "falcon-7b", "falcon")]
    [True, True, True, False]
    """
    return bool(compiled(rf"(?i)(?<![a-z])(?:{_FAMILY})|(?<![a-z\d]){_SIZE}").search(name))


def own_words(name: str) -> Iterator[tuple[int, int]]:
    """Yield the places of the words that the owner added to a model's name. Neighbours come as one.

    >>> list(own_words("Qwen3-8B-acme-legal-FP8"))
    [(9, 19)]
    """
    start = end = None
    for piece in compiled(_PIECE).finditer(name):
        if not _describes_a_model(name, *piece.span()):
            start = piece.start() if start is None else start
            end = piece.end()
        elif start is not None and end is not None:
            yield start, end
            start = None
    if start is not None and end is not None:
        yield start, end


def _describes_a_model(name: str, start: int, end: int) -> bool:
    if family := compiled(f"(?i){_FAMILY}").match(name, start):
        start = min(family.end(), end)
    rest = name[start:end].lower()
    if len(rest) > 12 or not rest.isascii() or compiled(r"\d{5}").search(rest):
        return False
    return all(word in _OF_ITS_KIND for word in compiled("[a-z]{3,}").findall(rest))
