"""Read the defaults of a release from its code, which is parsed and never run."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator

from diagtools.engines.flags import COMPUTED, UNSET
from diagtools.upstream.release_files import Release

# vllm/config/cache.py, sglang/srt/server_args.py
OPTION_FILES = re.compile(
    r"""vllm/(?: engine/arg_utils | config(?:/\w+)? | entrypoints/(?:openai|common|launchers)/cli_args )\.py
      | sglang/srt/(?: server_args | arg_groups/fields/\w+ )\.py""",
    re.VERBOSE,
)
OPTION_CLASSES = ("EngineArgs", "AsyncEngineArgs", "BaseFrontendArgs", "FrontendArgs", "ServerArgs")
# SGLang's options under the names that a report's facts give them.
_RENAMED = {
    "model_path": "model",
    "tp_size": "tensor_parallel_size",
    "dp_size": "data_parallel_size",
    "pp_size": "pipeline_parallel_size",
}

Classes = dict[str, dict[str, ast.AnnAssign]]


def read_defaults(release: Release) -> dict[str, str]:
    """Return each option and variable of the release, with its default as a report would print it."""
    classes: Classes = {}
    holders = list(OPTION_CLASSES)
    for path in sorted(filter(OPTION_FILES.fullmatch, release.files())):
        for node in parse_file(release, path).body:
            if isinstance(node, ast.ClassDef):
                classes[node.name] = dict(_fields(node))
                if "/fields/" in path:
                    holders.append(node.name)
    options = (option for holder in holders for option in _options(holder, classes))
    variables = _vllm_variables(release) if release.project == "vllm" else _sglang_variables(release)
    return {_RENAMED.get(name, name): default for name, default in (*options, *variables)}


def parse_file(release: Release, path: str) -> ast.Module:
    """Return the syntax tree of a release's file, which is empty if it has no such file."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(release.read(path) if release.member(path) else "")


def _fields(holder: ast.ClassDef) -> Iterator[tuple[str, ast.AnnAssign]]:
    for node in holder.body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and node.target.id[0].islower():
            yield node.target.id, node


def _options(holder: str, classes: Classes, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, field in classes.get(holder, {}).items():
        yield prefix + name, _default(field.value, classes)
        for nested in re.findall(r"\w+Config\b", ast.unparse(field.annotation))[:1]:
            if name.endswith("_config") and not nested.endswith(("ModelConfig", "ParallelConfig", "LoadConfig")):
                yield from _options(nested, classes, f"{prefix}{name}.")


def _default(node: ast.expr | None, classes: Classes) -> str:
    match node:
        case ast.Attribute(ast.Name(holder), name) | ast.Call(
            ast.Name("get_field"), [ast.Name(holder), ast.Constant(str(name))]
        ) if name in classes.get(holder, {}):
            return _default(classes[holder][name].value, classes)
        case ast.Call(ast.Name(maker) | ast.Attribute(_, maker), arguments, keywords) if maker.lower() == "field":
            given = {keyword.arg: keyword.value for keyword in keywords}
            match given.get("default_factory"):
                case ast.Name("list" | "dict" as kind):
                    return "[]" if kind == "list" else "{}"
                case ast.Lambda(_, body):
                    return _literal(body)
            return _literal(arguments[0] if arguments else given.get("default"))
    return _literal(node)


def _literal(node: ast.expr | None) -> str:
    try:
        value = ast.literal_eval(node or "...")
    except ValueError:
        return COMPUTED
    if value is Ellipsis:
        return COMPUTED
    if value is None or value == "":
        return UNSET
    return json.dumps(value) if isinstance(value, bool | list | tuple | dict) else str(value)


def _vllm_variables(release: Release) -> Iterator[tuple[str, str]]:
    """From the getters: the declarations above them are only for type checkers, and do not always agree."""
    for node in parse_file(release, "vllm/envs.py").body:
        match node:
            case ast.AnnAssign(ast.Name("environment_variables"), _, ast.Dict(keys, getters)):
                for key, getter in zip(keys, getters, strict=True):
                    if isinstance(key, ast.Constant):
                        yield str(key.value), _getter_default(str(key.value), getter)


def _getter_default(name: str, getter: ast.expr) -> str:
    defaults = set()
    for node in ast.walk(getter):
        match node:
            case ast.Call(_, [ast.Constant(read), *rest], keywords) if read == name:
                given = [*rest, *(keyword.value for keyword in keywords if keyword.arg == "default")]
                defaults.add(_literal(given[0]) if given else UNSET)
    return defaults.pop() if len(defaults) == 1 else COMPUTED


def _sglang_variables(release: Release) -> Iterator[tuple[str, str]]:
    for node in ast.walk(parse_file(release, "sglang/srt/environ.py")):
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name(kind), arguments)) if kind.startswith("Env"):
                if name.isupper():
                    yield name, _literal(arguments[0] if arguments else None)
