"""vLLM without a server: `LLM(...)`, and calls of it in place of requests."""

from __future__ import annotations

import json
import sys
import time
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.adapters import safe_options
from diagtools.harness.simulation.workload import exchanges, fitting, probe

_GRAMMARS = {"structured_outputs": "StructuredOutputsParams", "guided_decoding": "GuidedDecodingParams"}


def call(serving: Any, job: dict[str, Any]) -> None:
    """Make the engine, call it, and end the run."""
    from vllm import LLM, EngineArgs

    parser = EngineArgs.add_cli_args(serving.FlexibleArgumentParser())
    usual = vars(parser.parse_args([]))
    given = vars(parser.parse_args(safe_options.arguments_for(parser, job, ["--model", job["model"]])))
    options = {name: value for name, value in given.items() if repr(value) != repr(usual[name])}
    llm = LLM(**options)  # upstream's
    ledger.enter("request")
    for number, request in enumerate([*job["workload"]["requests"], _probe(llm)], 1):
        ledger.SHARED.request, began = number, time.monotonic()
        exchanges.tell(number, **request, status=None)
        arguments = fitting.with_made_up_images(json.loads(request["sent"]))
        first = arguments.pop("messages" if request["path"] == "LLM.chat" else "prompts")
        if sampling := arguments.get("sampling_params"):
            arguments["sampling_params"] = _sampling(sampling)
        outputs = getattr(llm, request["path"].removeprefix("LLM."))(first, **arguments)  # upstream's
        body = json.dumps({"outputs": list(map(_as_data, outputs))}, ensure_ascii=False)
        exchanges.tell(number, status=200, body=body, seconds=round(time.monotonic() - began, 3))
    ledger.finish(is_finished=True)


def _probe(llm: Any) -> dict[str, Any]:
    path, more = "LLM.generate", {"sampling_params": {"max_tokens": probe.TOKENS, "ignore_eos": True}}
    if llm.llm_engine.model_config.runner_type == "pooling":
        path = "LLM.encode"
        more = {"pooling_task": next(task for task in llm.supported_tasks if task != "encode")}
    return {"method": "CALL", "path": path, "sent": json.dumps({"prompts": probe.PROMPT, **more}), "origin": "probe"}


def _sampling(given: Any) -> Any:
    if isinstance(given, list):
        return [_sampling(one) for one in given]
    module = sys.modules["vllm.sampling_params"]
    grammars = {name: getattr(module, kind)(**given[name]) for name, kind in _GRAMMARS.items() if given.get(name)}
    return module.SamplingParams(**{**given, **grammars})  # upstream's


def _as_data(output: Any) -> Any:
    if not isinstance(output.outputs, list):
        return type(output.outputs).__name__  # an embedding or a score, whose values are made up
    return [
        {
            "text": one.text,
            "finish_reason": one.finish_reason,
            "stop_reason": one.stop_reason,
            "tokens": len(one.token_ids),
            "logprobs": one.logprobs and [[top.decoded_token for top in line.values()] for line in one.logprobs],
        }
        for one in output.outputs
    ]
