"""A long answer is the same step over and over. After the first few, most of them skip the worker or the model."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.adapters.vllm_tokens import as_sampled
from diagtools.harness.simulation.observers import made_up
from diagtools.harness.simulation.patching import around

_WHOLE_STEPS, _NEAR_THE_END = 4, 8


@dataclass
class _Repeats:
    step: Any = None
    count: int = 0
    with_logprobs: set[str] = field(default_factory=set)

    def is_steady(self, step: Any) -> bool:
        """`step` says what a step decodes, and is None if it does anything else."""
        self.count = self.count + 1 if step is not None and step == self.step else 0
        self.step = step
        return self.count >= _WHOLE_STEPS


def skip_vllms_worker(worker: Any) -> None:
    """Answer the scheduler in the worker's place. A step that brings a new block, or nears the end, still runs."""
    config, repeats, skipped = worker.vllm_config, _Repeats(), []
    parallel = config.parallel_config
    has_peers = parallel.pipeline_parallel_size * parallel.data_parallel_size > 1 or config.kv_transfer_config
    if has_peers or config.speculative_config:
        return

    @around(worker, "execute_model")
    def execute(original: Callable[..., Any], step: Any) -> Any:
        repeats.with_logprobs |= {new.req_id for new in step.scheduled_new_reqs if _wants_logprobs(new)}
        cached, names = step.scheduled_cached_reqs, list(step.num_scheduled_tokens)
        only_decodes = names and step.total_num_scheduled_tokens == len(names) and not step.scheduled_new_reqs
        is_plain = only_decodes and not step.finished_req_ids and repeats.with_logprobs.isdisjoint(names)
        if not repeats.is_steady(names if is_plain else None) or any(map(_has_a_block, cached.new_block_ids)):
            return original(step)
        if max(cached.num_computed_tokens) + _NEAR_THE_END > config.model_config.max_model_len:
            return original(step)
        ledger.stand_in("made-up tokens in place of the worker, in most steps after an answer's first few")
        made_up.BEHIND_THE_SCHEDULER.add("vllm.v1.worker")
        output = copy.copy(sys.modules["vllm.v1.outputs"].EMPTY_MODEL_RUNNER_OUTPUT)
        output.req_ids = names
        output.sampled_token_ids = [as_sampled(output, [0]) for _ in names]
        if hasattr(output, "req_id_to_index"):
            output.req_id_to_index = {name: row for row, name in enumerate(names)}
        if not hasattr(worker, "sample_tokens"):
            return output
        skipped.append(output)
        return None

    @around(worker, "sample_tokens")
    def sample(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return skipped.pop() if skipped else original(*args, **kwargs)


def _wants_logprobs(request: Any) -> bool:
    return request.sampling_params is None or request.sampling_params.logprobs is not None


def _has_a_block(groups: Any) -> bool:
    return any(groups or ())


def skip_sglangs_model(runner: Any) -> None:
    """Give the sampler the logits of the step before. SGLang's scheduler keeps all the books, so none falls behind."""
    repeats = _Repeats()
    last: list[Any] = []

    @around(runner, "forward")
    def forward(original: Callable[..., Any], batch: Any, *args: Any, **kwargs: Any) -> Any:
        has_peers = runner.server_args.pp_size > 1 or batch.global_num_tokens_cpu
        is_plain = batch.forward_mode.is_decode() and not has_peers and ledger.STATE.stage == "request"
        if repeats.is_steady(batch.batch_size if is_plain else None):
            ledger.stand_in("the last logits in place of the model, in most steps after an answer's first few")
            return _fresh(last[0])
        output = original(batch, *args, **kwargs)
        last[:] = [_fresh(output)] if is_plain else []
        return output


def _fresh(output: Any) -> Any:
    """The sampler writes into what holds the logits."""
    if isinstance(output, tuple):
        return tuple(map(copy.copy, output))
    output = copy.copy(output)
    output.logits_output = copy.copy(output.logits_output)
    return output
