"""Read the workload that the user's flags give. Raises InputError for whatever cannot be used."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from diagtools.facts.client_request import PythonBlock
from diagtools.facts.report import Report
from diagtools.ingest.parse.requests.request_file import requests_of
from diagtools.ingest.read.not_text import checked_text
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch, launch_of
from diagtools.tasks.replay.requests.exchange import ListedBlock
from diagtools.tasks.replay.requests.workload import Workload
from diagtools.tasks.replay.sandbox.confined_run import why_no_sandbox
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.util.errors import InputError

_LARGEST_FILE, _LONGEST_SAYING, _MOST_REQUESTS = 1 << 20, 100_000, 100


def given_workload(options: Options, blocks: Sequence[PythonBlock], engine: str | None) -> Workload:
    """`blocks` are the report's, which `--script` and `--client` can name by their number."""
    given = [f"--{name}" for name in ("request", "client", "script", "serve") if getattr(options, name) is not None]
    if len(given) > 1:
        raise InputError(f"give {given[0]} or {given[1]}, and not both")
    if len(options.say or "") > _LONGEST_SAYING:
        raise InputError(f"the model can be told to say {_LONGEST_SAYING:,} characters at most")
    requests = []
    if isinstance(options.request, str | Path):
        requests = requests_of(_text_of(options.request), Path(options.request).name, engine)
    elif options.request is not None:
        requests = requests_of(json.dumps(options.request), "the request", engine)
    if len(requests) > _MOST_REQUESTS:
        raise InputError(f"at most {_MOST_REQUESTS} requests are sent, and there are {len(requests)}")
    is_a_call = {request.method == "CALL" for request in requests}
    if len(is_a_call) > 1 or (True in is_a_call and engine != "vllm"):
        raise InputError("calls of `LLM` are for vLLM, and cannot be mixed with requests to a server")
    return Workload(
        tuple(requests),
        say=options.say,
        script=_program(options.script, blocks),
        client=_program(options.client, blocks),
        serves=options.serve is not None,
    )


def launch_for(report: Report, workload: Workload) -> ReplayedLaunch:
    """Return the report's launch or, if a script starts an engine of its own, that one. Its model must be at hand."""
    if workload.script is not None and (own := diagnose(workload.script, redact=False).report).launches:
        report = dataclasses.replace(report, launches=own.launches, logged={})
    return launch_of(report, sandboxed=why_no_sandbox() is None)


def listed_blocks(blocks: Sequence[PythonBlock], options: Options) -> tuple[ListedBlock, ...]:
    """Return what a result says of the report's Python."""
    chosen = _block_number(options.client if options.script is None else options.script)
    return tuple(
        ListedBlock(
            number, f"line {block.place.line}", len(block.source.splitlines()), block.is_a_client, number == chosen
        )
        for number, block in enumerate(blocks, 1)
    )


def _block_number(words: str | Path | int | None) -> int | None:
    """Return the number of the report's block that a flag names. A file of that name comes first."""
    is_a_number = str(words).isascii() and str(words).isdecimal() and len(str(words)) < 10
    return int(str(words)) if is_a_number and (isinstance(words, int) or not Path(str(words)).exists()) else None


def _program(words: str | Path | int | None, blocks: Sequence[PythonBlock]) -> str | None:
    if words is None:
        return None
    if (number := _block_number(words)) is not None:
        if not 1 <= number <= len(blocks):
            raise InputError(f"the report has no Python block {number}; it has {len(blocks) or 'none'}")
        return blocks[number - 1].source
    source = _text_of(str(words))
    if not source.strip():
        raise InputError(f"{words} is empty")
    return source


def _text_of(file: str | Path) -> str:
    try:
        with Path(file).expanduser().open("rb") as opened:
            content = opened.read(_LARGEST_FILE + 1)
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot read {str(file)[:200]}: {str(getattr(error, 'strerror', error)).lower()}") from error
    if len(content) > _LARGEST_FILE:
        raise InputError(f"{file} is over {_LARGEST_FILE >> 20} MiB, the most for a request or a script")
    return checked_text(content, str(file)).replace("\r\n", "\n")
