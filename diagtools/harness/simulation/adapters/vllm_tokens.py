"""Where vLLM's scheduler takes a request, and where it takes the sampled tokens, for which ours are put in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.observers import scheduled_request
from diagtools.harness.simulation.patching import hook
from diagtools.harness.simulation.workload import speech


def follow(text: str | None) -> None:
    """Make the model say `text`. The workers keep their own tokens, on which nothing that is simulated depends."""

    @after_import("vllm.v1.core.sched.scheduler")
    def scheduler_module(module: Any) -> None:
        @hook(module, "Scheduler.add_request")
        def add(original: Callable[..., Any], scheduler: Any, request: Any) -> Any:
            scheduled_request.tell(_tokenizer(scheduler), request.prompt_token_ids, request.sampling_params)
            return original(scheduler, request)

        @hook(module, "Scheduler.update_from_output")
        def update(original: Callable[..., Any], scheduler: Any, scheduled: Any, output: Any, *args: Any) -> Any:
            if output.sampled_token_ids and _tokenizer(scheduler) is not None:
                _put_in(text, scheduler, output)
            return original(scheduler, scheduled, output, *args)


def as_sampled(output: Any, tokens: list[int]) -> Any:
    """Return one request's tokens in the form that a worker's output declares. Some releases have arrays there."""
    is_an_array = "ndarray" in str(type(output).__annotations__["sampled_token_ids"])
    return torch.tensor(tokens, dtype=torch.int64).numpy() if is_an_array else tokens


def _tokenizer(scheduler: Any) -> Any:
    return getattr(scheduler.structured_output_manager, "tokenizer", None)


def _put_in(text: str | None, scheduler: Any, output: Any) -> None:
    is_streamed = False
    for row, name in enumerate(output.req_ids):
        request = scheduler.requests.get(name)
        if request is None or request.is_finished() or request.sampling_params is None:
            continue
        # As many as were sampled, so that the accepted drafts stay those that the worker has counted.
        tokens = _next_tokens(
            _speaker(text, scheduler, request), scheduler, request, len(output.sampled_token_ids[row])
        )
        output.sampled_token_ids[row] = as_sampled(output, tokens)
        if output.logprobs is not None:
            _make_likeliest(output.logprobs, row, tokens)
        if of_the_prompt := output.prompt_logprobs_dict.get(name):
            output.prompt_logprobs_dict[name] = _for_the_prompt(of_the_prompt, request.prompt_token_ids)
        is_streamed |= request.sampling_params.output_kind.name == "DELTA"
    if is_streamed:
        speech.wait_until_read()


def _speaker(text: str | None, scheduler: Any, request: Any) -> speech.Speaker:
    if not hasattr(request, "speaker"):
        sampling = request.sampling_params
        grammar = getattr(sampling, "structured_outputs", None) or getattr(sampling, "guided_decoding", None)
        request.speaker = speech.Speaker(_tokenizer(scheduler), text, getattr(grammar, "structural_tag", None))
    return request.speaker  # type: ignore[no-any-return]


def _next_tokens(speaker: speech.Speaker, scheduler: Any, request: Any, count: int) -> list[int]:
    sampling, grammar = request.sampling_params, None
    if request.use_structured_output:
        is_reasoning = request.structured_output_request.reasoning_ended is False  # None without a parser for it
        if not is_reasoning or getattr(scheduler.structured_output_manager, "enable_in_reasoning", False):
            grammar = request.structured_output_request.grammar
    tokens: list[int] = []
    advanced = 0
    for position in range(request.num_output_tokens, request.num_output_tokens + count):
        mask = None
        if grammar and tokens and not grammar.is_terminated():
            advanced += grammar.accept_tokens(request.request_id, tokens[-1:])
        if grammar and not grammar.is_terminated():
            words = -(-scheduler.vllm_config.model_config.get_vocab_size() // 32)
            masks = torch.full((1, words), -1, dtype=torch.int32)
            grammar.fill_bitmask(masks, 0)
            mask = masks[0]
        may_end = not sampling.ignore_eos and position >= sampling.min_tokens
        tokens.append(speaker.token(position, may_end=may_end, mask=mask))
    if grammar and advanced:
        grammar.rollback(advanced)
    return tokens


def _make_likeliest(logprobs: Any, row: int, tokens: list[int]) -> None:
    """Each line has the sampled token, and then the likeliest."""
    starts = getattr(logprobs, "cu_num_generated_tokens", None)
    for line, token in enumerate(tokens, starts[row] if starts else row):
        ids, values = speech.likeliest(token, len(logprobs.logprobs[line]) - 1)
        logprobs.logprob_token_ids[line] = [token, *ids]
        logprobs.logprobs[line] = [0.0, *values]
        logprobs.sampled_token_ranks[line] = 1


def _for_the_prompt(logprobs: Any, prompt: list[int]) -> Any:
    """The same for each token of the prompt but the first."""
    lines, width = logprobs.logprobs.shape
    ids = [[token, *speech.likeliest(token, width - 1)[0]] for token in prompt[len(prompt) - lines :]]
    values = torch.tensor([0.0, *speech.likeliest(0, width - 1)[1]]).repeat(lines, 1)
    return logprobs._replace(
        logprob_token_ids=torch.tensor(ids, dtype=torch.int32).view(lines, width),
        logprobs=values,
        selected_token_ranks=torch.ones(lines, dtype=torch.int32),
    )
