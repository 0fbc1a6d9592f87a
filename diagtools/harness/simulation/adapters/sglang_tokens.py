"""Where SGLang's scheduler takes a request, and where its tokens are sampled or its drafts are checked."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.machine import kernel_results
from diagtools.harness.simulation.observers import scheduled_request
from diagtools.harness.simulation.patching import around, hook
from diagtools.harness.simulation.workload import speech

_SHORT_ANSWER = 64  # tokens


@dataclass
class _Answers:
    """The requests that a scheduler is running."""

    text: str | None
    tokenizer: Any = None
    vocabulary: int = 0
    batch: list[tuple[Any, int]] = field(default_factory=list)  # the last that was run, with each answer's length
    by_slot: dict[int, Any] = field(default_factory=dict)  # older releases sample a batch while the next is planned

    def begin(self, scheduler: Any, batch: Any) -> None:
        if scheduler.tokenizer is None or not batch.reqs:
            return
        self.tokenizer = scheduler.tokenizer
        self.vocabulary = scheduler.model_config.vocab_size
        self.batch = [(one, len(_said(one))) for one in batch.reqs]
        self.by_slot.update(zip(batch.req_pool_indices.tolist(), batch.reqs, strict=False))
        for request in batch.reqs:
            matters = self.text is not None or (request.sampling_params.max_new_tokens or 0) > _SHORT_ANSWER
            last = len(request.output_ids) - 1
            if matters and last >= 0 and _said(request)[last : last + 1] != [request.output_ids[last]]:
                ledger.finish(stopped="the model's words cannot be chosen with this launch's way of decoding")

    def say(self, request: Any, position: int) -> int:
        sampling, grammar, mask = request.sampling_params, request.grammar, None
        if grammar is not None and not (getattr(grammar, "finished", False) or grammar.is_terminated()):
            masks = grammar.allocate_vocab_mask(vocab_size=self.vocabulary, batch_size=1, device="cpu")
            if masks is not None:
                grammar.fill_vocab_mask(masks, 0)
                mask = masks[0]
        may_end = not sampling.ignore_eos and position >= sampling.min_new_tokens
        if not hasattr(request, "speaker"):
            request.speaker = speech.Speaker(self.tokenizer, self.text, sampling.structural_tag)
        token: int = request.speaker.token(position, may_end=may_end, mask=mask)
        _said(request)[position:] = [token]
        return token

    def accept_drafts(self, depth: int) -> list[list[int]]:
        """Every draft is right, but under a grammar, whose state is known for one token only."""
        return [
            _said(request)[length:]
            or [self.say(request, length + step) for step in range(1 if request.grammar else depth)]
            for request, length in self.batch
        ]


def _said(request: Any) -> list[int]:
    return vars(request).setdefault("_said", [])  # type: ignore[no-any-return]


def follow(text: str | None) -> None:
    """Make the model say `text`."""
    answers = _Answers(text)
    kernel_results.DRAFT_CHECKERS.append(answers.accept_drafts)

    @after_import("sglang.srt.managers.scheduler")
    def scheduler_module(module: Any) -> None:
        for name in ("handle_generate_request", "handle_embedding_request"):

            @hook(module, f"Scheduler.{name}")
            def take(original: Callable[..., Any], scheduler: Any, request: Any, **kwargs: Any) -> Any:
                scheduled_request.tell(scheduler.tokenizer, request.input_ids, request.sampling_params)
                return original(scheduler, request, **kwargs)

        @hook(module, "Scheduler.run_batch")
        def run(original: Callable[..., Any], scheduler: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
            answers.begin(scheduler, batch)
            return original(scheduler, batch, *args, **kwargs)

        @hook(module, "Scheduler.process_batch_result")
        def pass_on(original: Callable[..., Any], scheduler: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
            if any(request.stream for request in batch.reqs or ()):  # older releases start with an empty batch
                speech.wait_until_read()
            return original(scheduler, batch, *args, **kwargs)

    @after_import("sglang.srt.model_executor.model_runner")
    def runner_module(module: Any) -> None:
        @hook(module, "ModelRunner.sample")
        def sample(original: Callable[..., Any], runner: Any, logits: Any, forward_batch: Any, **kwargs: Any) -> Any:
            sampled = original(runner, logits, forward_batch, **kwargs)
            if answers.tokenizer is None or runner.is_draft_worker or sampled.dim() != 1:
                return sampled
            tokens = sampled.tolist()
            rows = zip(forward_batch.req_pool_indices.tolist(), forward_batch.seq_lens.tolist(), strict=False)
            for row, (slot, length) in zip(range(len(tokens)), rows, strict=False):
                request = answers.by_slot.get(slot)
                if request is not None and length >= len(request.origin_input_ids):  # and not a chunk of its prompt
                    tokens[row] = answers.say(request, length - len(request.origin_input_ids))
            return torch.tensor(tokens, dtype=sampled.dtype, device=sampled.device)

    @after_import("sglang.srt.speculative.eagle_utils")
    def eagle_module(module: Any) -> None:
        # Newer releases choose among many kernels here.
        @around(module, "eagle_sample")
        def check(original: Callable[..., Any], drafts: Any, *args: Any, **kwargs: Any) -> Any:
            predicts, lengths, places = original(drafts, *args, **kwargs)
            if len(lengths) and ledger.STATE.stage == "request":
                kernel_results.check_drafts(
                    predicts, places.fill_(-1), lengths, drafts.draft_token.view(len(lengths), -1)
                )
                lengths += 1
            return predicts, lengths, places

    @after_import("outlines.models.transformers")
    def outlines_module(module: Any) -> None:
        # Its own hash needs the large library `datasets`, and is only the key of a cache.
        module.TransformerTokenizer.__hash__ = object.__hash__

    @after_import("sglang.srt.managers.tokenizer_manager")
    def manager_module(module: Any) -> None:
        # Here the logprobs of every way of decoding pass by. That of the sampled token is 0 already.
        @around(module.TokenizerManager, "convert_logprob_style")
        def convert(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            _make_likeliest(given["recv_obj"], given["recv_obj_index"])
            return original(*args, **kwargs)


def _make_likeliest(output: Any, row: int) -> None:
    if not (output.output_top_logprobs_idx and output.output_top_logprobs_idx[row]):
        return
    ids, values = output.output_top_logprobs_idx[row], output.output_top_logprobs_val[row]
    for line, token in zip(range(len(ids)), output.output_token_logprobs_idx[row], strict=False):
        ids[line], values[line] = speech.likeliest(token, len(ids[line]))
