"""Turn a report's settings into arguments for the release's own parser.

No value may be a path, a URL or the name of code outside the engine. Without the sandbox, it must also be a number, a
switch, one of the parser's own choices, or a plain word for an option that takes a name from a fixed list.
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping
from typing import Any

from diagtools.harness.simulation import ledger

# These name the reporter's files, hosts and code, none of which is here. Or the simulation decides them itself.
_NEVER = re.compile(
    r"plugin|middleware|(?:^|[_.])(?:hooks?|pickle|config_file)$|auto_map|ssl|grpc|modelscope|revision$"
    r"|(?:^|[_.])(?:path|paths|dir|folder|file|url|host|ip|port|ports|addr|address|endpoint|key|token|uds)$"
    r"|^config$|^(?:help|version)$|(?:^|_)(?:dump|trace|numa)(?:_|$)|node_rank|data_parallel_(?:start_)?rank|^headless$"
    r"|base_gpu_id|gpu_id_step|load_strategy|executor_backend|data_parallel_(?:backend|\w+_lb)|^tokenizer$|^use_ray$"
    r"|^nnodes$|size_local$|^api_server_count$|_worker_num$|model_loader_extra|^log_level|remote_instance|^lora_modules$"
)
# These load code or open connections.
_ONLY_IN_THE_SANDBOX = re.compile(
    r"remote|(?:^|[_.])(?:cls|class|module|modules|passes|processors)$|(?:kv|ec|weight)_transfer|kv_events|storage"
    r"|^compilation_config\.backend$|custom_weight_loader|_implementation|load_format"
)
# These only read safetensors files in another way, with libraries that are not here.
_FASTER_LOADERS = re.compile(r"runai_streamer|fastsafetensors|instanttensor")
_PATH_OR_URL = re.compile(r"[/~$]|\w+://|\.\.?/|[\w./-]+\.(?:jinja2?|json|ya?ml|py|txt)$")
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(?:[.:][A-Za-z_]\w*)+")
_TAKES_A_NAME = re.compile(
    r"(?:backend|dtype|mode|policy|parser|algorithm|method|quantization|task|runner|convert|impl|strategy|layout"
    r"|type|level|algo|format|device|custom_ops|architectures|max_model_len)$"
)
_NUMBER = re.compile(r"-?\d{1,18}(?:\.\d{0,18})?(?:e-?\d{1,2})?[kKmMgG]?")
_WORD = re.compile(r"[+-]?[A-Za-z][\w-]{0,63}", re.ASCII)
_SWITCHES = {"true": True, "false": False, "none": None}


def arguments_for(parser: argparse.ArgumentParser, job: Mapping[str, Any], fixed: list[str]) -> list[str]:
    """Return the arguments in `fixed`, and then the job's options."""
    arguments, ignored, passed = list(fixed), [], []
    nested: dict[str, dict[str, Any]] = {}
    for name, text in job["options"].items():
        head, dot, tail = name.partition(".")
        flag = "--" + head.replace("_", "-")
        action = _action(parser, flag)
        value = _typed(text)
        if action is None:
            # It cannot do anything, and the parser's refusal is the answer.
            if job["strict"] and name in job["typed"] and _WORD.fullmatch(head) and not _NEVER.search(head):
                arguments.append(flag)
                passed.append(name)
            else:
                ignored.append(flag + dot + tail)
        elif name in job["models"]:  # the parent has put a copy at this path
            _add(arguments, nested, action, name, job["models"][name])
        elif name not in job["typed"] and value == action.default:
            continue  # SGLang logs every option
        elif not job["strict"] and _is_no_choice(action, value):
            ignored.append(flag + dot + tail)  # the reporter's build took it, so it is newer than this release
        elif _is_safe(action, f"{action.dest}{dot}{tail}", value, job):
            _add(arguments, nested, action, name, value)
            passed.append(name)
        else:
            ignored.append(flag + dot + tail)
    for flag, members in nested.items():
        arguments += [flag, json.dumps(members)]
    ledger.tell(ignored=ignored, passed=passed, arguments=arguments)
    return [*arguments, "--skip-tokenizer-init"] if job["no_tokenizer"] else arguments


def _action(parser: argparse.ArgumentParser, flag: str) -> argparse.Action | None:
    """Find an option as argparse does, so that the start of a refused flag is refused too."""
    actions = parser._option_string_actions  # noqa: SLF001
    if flag in actions:
        return actions[flag]
    begun = [action for name, action in actions.items() if name.startswith(flag)]
    return begun[0] if len(begun) == 1 else None


def _typed(text: str) -> Any:
    if text.lower() in _SWITCHES:
        return _SWITCHES[text.lower()]
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _is_no_choice(action: argparse.Action, value: Any) -> bool:
    is_plain = action.type in (None, str) and isinstance(value, str)
    return is_plain and action.choices is not None and value not in action.choices


def _is_safe(action: argparse.Action, name: str, value: Any, job: Mapping[str, Any]) -> bool:
    if _NEVER.search(name) or (_ONLY_IN_THE_SANDBOX.search(name) and not job["is_sandboxed"]):
        return False
    if isinstance(value, list):
        return all(_is_safe(action, name, item, job) for item in value)
    if isinstance(value, dict):
        return all(_is_safe(action, f"{name}.{key}", item, job) for key, item in value.items())
    if value is True and name == action.dest and action.nargs is None and "bool" not in str(action.type):
        return False  # the report shows the flag, and not its value
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return True
    if _FASTER_LOADERS.fullmatch(value):
        return False
    if not job["is_sandboxed"]:
        return bool(_WORD.fullmatch(value) and (action.choices or _TAKES_A_NAME.search(name)))
    if _DOTTED_NAME.fullmatch(value):
        return value.startswith(f"{job['engine']}.")
    return not _PATH_OR_URL.match(value)


def _add(
    arguments: list[str], nested: dict[str, dict[str, Any]], action: argparse.Action, option: str, value: Any
) -> None:
    head, _, key = option.partition(".")
    flag = max(
        (name for name in action.option_strings if not name.startswith("--no-")),
        key=len,
        default=action.option_strings[0],
    )
    if key:
        members = nested.setdefault(flag, {})
        *parents, last = key.split(".")
        for parent in parents:
            if not isinstance(members.get(parent), dict):
                members[parent] = {}
            members = members[parent]
        members[last] = value
    elif action.nargs == 0:
        # One switch may have names that mean the opposite, such as --enable-x and --disable-x.
        typed = min((name for name in action.option_strings if name.startswith(f"--{head.replace('_', '-')}")), key=len)
        opposites = (f"--no-{typed[2:]}", typed.replace("--enable-", "--disable-"))
        if value:
            arguments.append(typed)
        elif value is False:
            arguments += [name for name in opposites if name in action.option_strings and name != typed][:1]
    elif isinstance(value, list) and action.nargs in ("+", "*"):
        arguments += [flag, *map(str, value)]
    elif value is True and action.nargs in ("?", "*"):
        arguments.append(flag)
    elif value is None:
        # The word is a real choice of some options, and for the others it is Python's "not set".
        if "none" in (action.choices or ()):
            arguments += [flag, "none"]
    else:
        arguments.append(f"{flag}={value if isinstance(value, str) else json.dumps(value)}")
