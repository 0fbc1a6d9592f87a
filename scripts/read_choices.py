"""Read the names that a release takes for its backends and number formats. Its code is parsed and never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from diagtools.engines.flags import ANY_OTHER
from diagtools.upstream.release_files import Release
from scripts.read_defaults import OPTION_CLASSES, OPTION_FILES, parse_file

_CHOOSES = re.compile(r"(?i)(?:backend|dtype|quantization|algorithm|load_format)$")
# Beside the options' own files, these define lists of names.
_FILES_OF_NAMES = re.compile(
    r"""vllm/(?: envs | platforms/interface | (?:v1/)?attention/backends/registry
             | model_executor/layers/quantization/__init__ )\.py
      | sglang/srt/arg_groups/choices\.py""",
    re.VERBOSE,
)
_ATTENTION_ENUMS = ("AttentionBackendEnum", "_Backend")

Definitions = dict[str, ast.expr | ast.ClassDef]


def read_choices(release: Release) -> dict[str, str]:
    """Return a row `option=name` for each name. ANY_OTHER is among them if the option takes further names."""
    paths = [
        path for path in sorted(release.files()) if OPTION_FILES.fullmatch(path) or _FILES_OF_NAMES.fullmatch(path)
    ]
    modules = {path: parse_file(release, path) for path in paths}
    defined = dict(definition for module in modules.values() for definition in _definitions(module))
    # What the parser is told outranks what a field's type says.
    found = dict(pair for path, module in modules.items() for pair in _of_fields(module, "/fields/" in path))
    found |= dict(pair for module in modules.values() for pair in _of_calls(module, defined))
    choices = {option: set(_names(node, defined)) for option, node in found.items() if _CHOOSES.search(option)}
    return {f"{option}={name}": "1" for option, names in choices.items() if names != {ANY_OTHER} for name in names}


def _definitions(module: ast.Module) -> Iterator[tuple[str, ast.expr | ast.ClassDef]]:
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                yield name, value
            case ast.ClassDef(name, bases) if any("Enum" in ast.unparse(base) for base in bases):
                yield name, node
            # The list is added to later, so it is not all here.
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"))) | ast.AugAssign(ast.Name(name)):
                yield name, ast.Name("str")


def _of_fields(module: ast.Module, all_hold_options: bool) -> Iterator[tuple[str, ast.expr]]:
    for holder in module.body:
        if isinstance(holder, ast.ClassDef) and (all_hold_options or holder.name in OPTION_CLASSES):
            for field in holder.body:
                if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
                    stated = (n.value for n in ast.walk(field) if isinstance(n, ast.keyword) and n.arg == "choices")
                    yield field.target.id, next(stated, field.annotation)


def _of_calls(module: ast.Module, defined: Definitions) -> Iterator[tuple[str, ast.expr]]:
    for node in ast.walk(module):
        match node:
            case ast.Call(ast.Attribute(_, "add_argument"), [ast.Constant(str(flag)), *_], keywords):
                given = {keyword.arg: keyword.value for keyword in keywords}
                if None not in given:  # with `**`, the field's type decides
                    yield flag.lstrip("-").replace("-", "_"), given.get("choices", ast.Name("str"))
            case ast.Call(ast.Name("env_with_choices"), [ast.Constant(str(name)), _, choices, *_]):
                enum = next((enum for enum in _ATTENTION_ENUMS if enum in defined), "str")
                yield name, ast.Name(enum) if name == "VLLM_ATTENTION_BACKEND" else choices


def _names(node: ast.expr | ast.ClassDef, defined: Definitions) -> Iterator[str]:
    match node:
        case ast.Constant(str(name)):
            yield name
        case ast.Constant(None):
            pass
        case ast.Name(name) if name in defined:
            yield from _names(defined[name], {key: value for key, value in defined.items() if key != name})
        case ast.ClassDef(_, _, _, body):
            yield from (
                member.targets[0].id
                for member in body
                if isinstance(member, ast.Assign) and isinstance(member.targets[0], ast.Name)
            )
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            yield from (name for item in items for name in _names(item, defined))
        case ast.BinOp(left, ast.BitOr() | ast.Add(), right):
            yield from (*_names(left, defined), *_names(right, defined))
        case ast.Subscript(ast.Name("A" | "Annotated"), ast.Tuple([kind, *_])):
            yield from _names(kind, defined)
        case ast.Subscript(ast.Name("Literal" | "Optional" | "Union"), inner) | ast.Starred(inner):
            yield from _names(inner, defined)
        case _:
            yield ANY_OTHER
