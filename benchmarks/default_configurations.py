"""Write Transformers' default configuration of each architecture that vLLM lists as generative.

It is run by path, with a folder and then the `sys.path` of a release's environment.
"""

from __future__ import annotations

import ast
import importlib.util
import sys
from pathlib import Path

_TABLES = ("_TEXT_GENERATION_MODELS", "_MULTIMODAL_MODELS", "_TRANSFORMERS_SUPPORTED_MODELS")


def served_architectures() -> set[str]:
    """Read the names from vLLM's registry, which cannot be imported without its kernels."""
    spec = importlib.util.find_spec("vllm")
    assert spec and spec.origin
    source = Path(spec.origin).with_name("model_executor").joinpath("models", "registry.py").read_bytes()
    assignments = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    tables = [node.value for node in assignments if ast.unparse(node.targets[0]) in _TABLES]
    keys = [key for table in tables if isinstance(table, ast.Dict) for key in table.keys]
    return {str(key.value) for key in keys if isinstance(key, ast.Constant)}


def main() -> None:
    """Make a folder with a config.json for each architecture."""
    folder = Path(sys.argv[1])
    sys.path[:1] = [*sys.argv[2:], *sys.path[:1]]
    sys.modules["torchvision"] = None  # type: ignore[assignment]  # it loads only on the simulated machine
    import transformers
    from transformers.models.auto import modeling_auto

    transformers.logging.set_verbosity_error()
    # The model classes are not imported, since they need kernels.
    tables = [table for name, table in vars(modeling_auto).items() if name.endswith("_MAPPING_NAMES")]
    model_types: dict[str, str] = {}
    for kind, name in (pair for table in tables for pair in table.items()):
        # Several types may use one class, and it is named after its own.
        if name not in model_types or str(name).lower().startswith(f"{kind}for"):
            model_types[name] = kind
    for name in sorted(served_architectures() & set(model_types)):
        try:
            configuration = transformers.AutoConfig.for_model(model_types[name], architectures=[name], dtype="bfloat16")
            configuration.save_pretrained(folder / name)
        except Exception as error:
            print(f"{name:42} has no default configuration: {error!r:.150}", flush=True)


if __name__ == "__main__":
    main()
