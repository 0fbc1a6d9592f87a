"""Each request of a replay with its prompt and its answer, a script's end, and where the runs' answers differ."""

from __future__ import annotations

import json
from collections.abc import Sequence

from diagtools.output.views.render.blocks import Block, Folded, Paragraph, Table, Verbatim
from diagtools.output.views.terminal import Fields
from diagtools.output.views.words import counted, plural
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.requests.answer_differences import is_telling, name_of, shown_apart
from diagtools.tasks.replay.requests.answer_fields import chunks_of, fields_of
from diagtools.tasks.replay.requests.exchange import Difference, Exchange
from diagtools.util.text import clipped, code, listing, shorten

_WHOLE_IN_BRIEF, _FIELDS_IN_BRIEF, _DIFFERENCES_IN_BRIEF = 3, 5, 4
_MOST_TELLING_FIELDS, _MOST_DIFFERENCES, _MOST_LINES = 8, 30, 60
_FROM = {"probe": "our probe", "made-up": "made up", "given": "", "client": "", "report": "from the report"}
# A parameter with such a value does nothing.
_NEUTRAL = {"n": 1, "top_p": 1, "repetition_penalty": 1, "top_k": 1 << 30}
_BOOKKEEPING = (
    "is_normalized",
    "skip_clone",
    "detokenize",
    "stop_str_max_len",
    "output_text_buffer_length",
    "output_kind",
)
_ON_AS_A_RULE = ("skip_special_tokens", "spaces_between_special_tokens")


def how_it_went(request: Exchange) -> str:
    """Return a sentence on one request."""
    if request.status is None:
        went = "got no answer"
    elif request.is_cut:
        went = f"began with {request.status}, and broke off"
    elif request.is_refused:
        went = f"was refused with {request.status}"
    elif request.status >= 400:
        went = f"failed with {request.status}"
    else:
        went = "returned" if request.method == "CALL" else f"was answered with {request.status}"
    origin = f"{request.where} of the report" if request.where else _FROM[request.origin]
    about = ", ".join(filter(None, [origin, f"{request.copies} at once" if request.copies > 1 else ""]))
    name = code(request.name, 80)
    return f"{name} ({about}) {went}." if about else f"{name} {went}."


def in_brief(replay: Replay, run: Run) -> Fields:
    """Return the requests of a run as labelled sentences, for a terminal."""
    fields: Fields = [("Model", _about_the_model(replay))]
    whole = sorted(_worth_opening(run), key=lambda one: (not one.has_failed, one.status == 200))[:_WHOLE_IN_BRIEF]
    for request in (request for request in run.requests if request in whole):
        sent = [code(request.sent, 300)] if request.sent else []
        fields += [
            ("Request", [how_it_went(request), *sent, *_remarks(request)]),
            ("  Prompt", _prompt_in_brief(request)),
            ("  Sampling", _sampling(request)),
            ("  Answer", [f"{code(name, 60)} {shown_apart([value], 200)[0]}" for name, value in _answer(request)]),
        ]
    others = [request for request in run.requests if request not in whole]
    return [*fields, ("Also sent" if whole else "Requests", _summed_up(others)), *_script_in_brief(run)]


def section(replay: Replay, run: Run) -> list[Block]:
    """Return each exchange of a run. Those that somebody asked for are open, and ours are in a fold."""
    blocks: list[Block] = [*map(Paragraph, _about_the_model(replay))]
    whole = _worth_opening(run)[: 2 * _WHOLE_IN_BRIEF]
    for request in whole:
        blocks += _exchange(request)
    if others := [request for request in run.requests if request not in whole]:
        inside = [block for request in others for block in _exchange(request)]
        blocks += [Paragraph(" ".join(_summed_up(others))), Folded(f"Each of those ({len(others)})", inside)]
    if run.script and run.script.printed.strip():
        blocks += [Paragraph("", f"The {run.subject} printed:"), Verbatim(clipped(run.script.printed, _MOST_LINES))]
    return blocks


def differences_in_brief(replay: Replay) -> Fields:
    """Return the first few differences, each with a line for every run."""
    shown = [one for one in replay.differences if is_telling(one.what)] or replay.differences
    fields: Fields = []
    for one in shown[:_DIFFERENCES_IN_BRIEF]:
        values = zip(one.runs, shown_apart(one.values), strict=True)
        lines = [f"{code(replay.runs[place].name, 40)}: {value}" for place, value in values]
        fields.append(("Differs", [f"{_what(replay, one)}:", *lines]))
    more = len(replay.differences) - len(fields)
    return [*fields, ("", [f"{more} more {plural('difference', more)}, which `--json` lists."] if more else [])]


def differences_tables(replay: Replay) -> list[Block]:
    """Return the runs' answers side by side. What a client would hardly notice is in a fold."""
    blocks: list[Block] = []
    for places in dict.fromkeys(one.runs for one in replay.differences):
        header = ["What differs", *(code(replay.runs[place].name, 40) for place in places)]
        own = [one for one in replay.differences if one.runs == places][:_MOST_DIFFERENCES]
        rows = {one: [_what(replay, one), *shown_apart(one.values, 240)] for one in own}
        first = [rows[one] for one in own if is_telling(one.what)] or [rows[one] for one in own[:3]]
        blocks.append(Table(header, first))
        if rest := [row for row in rows.values() if row not in first]:
            blocks.append(Folded(f"Smaller differences ({len(rest)})", [Table(header, rest)]))
    return blocks


def blocks_to_run(replay: Replay) -> list[str]:
    """Return a sentence on each Python block of the report."""
    sentences = []
    for block in replay.blocks:
        flag = code(f"--{'client' if block.is_a_client else 'script'} {block.number}")
        ran = "was run" if block.has_run else f"was not run. Read it, and {flag} runs it in the sandbox"
        sentences.append(f"Block {block.number}, of {counted(block.lines, 'line')} from {block.where}, {ran}.")
    return sentences


def what_was_sent(replay: Replay, run: Run) -> list[Block]:
    """Return the request that a proof rests on, so that a reader can send it too."""
    failed = [request for request in _worth_opening(run) if request.has_failed]
    places = {one.request for one in replay.differences[:1]}
    differing = [request for place, request in enumerate(run.requests) if place in places]
    blocks: list[Block] = []
    for request in (failed or differing or _worth_opening(run))[:1]:
        blocks += [Verbatim(clipped(f"{request.name}\n{request.sent}", 12)), *map(Paragraph, _remarks(request))]
    if run.script:
        blocks += [
            Paragraph(f"The {run.subject} is the Python block that starts on {block.where} of the report.")
            for block in replay.blocks
            if block.has_run
        ]
    return [*blocks, *map(Paragraph, _about_the_model(replay))]


def _worth_opening(run: Run) -> list[Exchange]:
    def has_news(request: Exchange) -> bool:
        if request.origin == "probe":  # it is always the same, so only its answer can tell anything
            return (request.status or 0) >= 400
        return request.has_failed or not request.is_ours

    return list(filter(has_news, run.requests))


def _summed_up(requests: Sequence[Exchange]) -> list[str]:
    answered = [request for request in requests if request.status == 200 and not request.is_cut]
    if len(answered) < 2:
        return list(dict.fromkeys(map(how_it_went, requests)))
    whose = "of our own" if all(request.is_ours for request in answered) else "more"
    names = listing(code(name, 60) for name in list(dict.fromkeys(request.path for request in answered))[:4])
    rest = dict.fromkeys(how_it_went(request) for request in requests if request not in answered)
    return [f"{len(answered)} {whose}, to {names}, were answered with 200.", *list(rest)[:_DIFFERENCES_IN_BRIEF]]


def _exchange(request: Exchange) -> list[Block]:
    blocks: list[Block] = [Paragraph(" ".join([how_it_went(request), *_remarks(request)]))]
    if request.sent:
        blocks.append(Verbatim(clipped(shorten(request.sent, 700), _MOST_LINES)))
    if len(request.sent) > 700:
        blocks.append(Folded("The whole request", [Verbatim(clipped(_indented(request.sent), 4 * _MOST_LINES))]))
    if request.prompt is not None:
        blocks.append(Folded("The prompt that reached the scheduler", [Verbatim(clipped(request.prompt, _MOST_LINES))]))
    blocks += [Paragraph(sentence, "Sampling.") for sentence in _sampling(request)]
    if rows := [[code(name, 80), shown_apart([value], 400)[0]] for name, value in _answer(request)]:
        blocks.append(Table(["The answer", "Value"], rows))
    if chunks := chunks_of(request.body):
        blocks.append(Folded(f"Its chunks ({len(chunks)})", [Verbatim(clipped("\n".join(chunks), 2 * _MOST_LINES))]))
    elif request.body:
        blocks.append(Folded("The whole answer", [Verbatim(clipped(_indented(request.body), 2 * _MOST_LINES))]))
    return blocks


def _indented(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text


def _answer(request: Exchange) -> list[tuple[str, str]]:
    fields = request.answer or fields_of(request.path, request.body)  # an older result has only the body
    telling = [
        (name, value) for name, value in fields.items() if is_telling(name) and not name.endswith(("id", "type"))
    ]
    return telling[:_MOST_TELLING_FIELDS] or list(fields.items())[:_FIELDS_IN_BRIEF]


def _remarks(request: Exchange) -> list[str]:
    return [f"It is sent with {'; '.join(request.remarks)}."] if request.remarks else []


def _prompt_in_brief(request: Exchange) -> list[str]:
    if request.prompt is None:
        return []
    prompt = json.dumps(request.prompt, ensure_ascii=False)
    return shown_apart([prompt if len(prompt) <= 300 else f"{prompt[:100]} … {prompt[-190:]}"], 300)


def _sampling(request: Exchange) -> list[str]:
    def does_something(name: str, value: object) -> bool:
        if name in _ON_AS_A_RULE:
            return not value
        return name == "temperature" or (bool(value) and value != _NEUTRAL.get(name, -1) and name not in _BOOKKEEPING)

    set_ones = {name: value for name, value in request.sampling.items() if does_something(name, value)}
    words = [code(f"{name}={json.dumps(value, ensure_ascii=False)}", 80) for name, value in set_ones.items()]
    return [", ".join(words)] if words else []


def _about_the_model(replay: Replay) -> list[str]:
    if replay.said is None:
        return []
    told = f"what {replay.said.where} of the report quotes" if replay.said.where else "what it was told"
    return [f"The model says {told}: {shown_apart([json.dumps(replay.said.text, ensure_ascii=False)], 300)[0]}"]


def _script_in_brief(run: Run) -> Fields:
    lines = run.script.printed.strip().splitlines() if run.script else []
    shown = [shown_apart([line], 200)[0] for line in lines[-_FIELDS_IN_BRIEF:] if line.strip()]
    if earlier := lines[:-_FIELDS_IN_BRIEF]:
        shown.insert(0, f"{len(earlier)} lines come before these, and `--json` has them.")
    return [("Printed", shown)]


def _what(replay: Replay, difference: Difference) -> str:
    if difference.request is None or len(replay.runs[difference.runs[0]].requests) == 1:
        return name_of(difference)
    return f"{name_of(difference)} of request {difference.request + 1}"
