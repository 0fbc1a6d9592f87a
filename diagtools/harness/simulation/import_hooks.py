"""Empty modules for what is not installed, and changes to a real module as soon as it has been imported."""

from __future__ import annotations

import importlib.util
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.machine.inert import inert
from diagtools.harness.simulation.observers import made_up
from diagtools.harness.simulation.patching import answer, around

# Only these see the empty modules. To any other library they are absent, which it knows how to handle.
_ENGINES = ("vllm", "sglang", "flashinfer", "sgl_kernel", "deep_gemm")
LEFT_OUT: set[str] = set()
_PATCHES: dict[str, list[Callable[[Any], None]]] = {}


class _EmptyModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        library = self.__name__.removeprefix("vllm.third_party.")
        value = _version_of(library) if name == "__version__" else inert(f"{library}.{name}")
        setattr(self, name, value)
        return value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return inert(self.__name__)(*args, **kwargs)  # a function may have its module's name


class _Finder(MetaPathFinder, Loader):
    def __init__(self, missing: Iterable[str], compiled: Iterable[str]) -> None:
        self._missing = set(missing)
        # DeepGEMM's `_C` only looks for the file of `_C_extension`.
        self._compiled = {alias for name in compiled for alias in (name, name.removesuffix("_extension"))}

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        ledger.SHARED.progress += 1
        if self._is_compiled(name) or (top in self._missing and (name != top or is_asked_by_an_engine())):
            return ModuleSpec(name, self, is_package=True)
        if top not in _ENGINES and name not in _PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = _WatchedLoader(name, spec.origin)
        return spec

    def _is_compiled(self, name: str) -> bool:
        return name in self._compiled or name.rpartition(".")[0] in self._compiled

    def create_module(self, spec: ModuleSpec) -> types.ModuleType:
        return _EmptyModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        if not self._is_compiled(name):
            ledger.tell(empty_module=name.partition(".")[0])
        else:
            module.__file__ = f"{name}.so"
        for patch in _PATCHES.pop(name, ()):
            patch(module)


class _WatchedLoader(SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        try:
            super().exec_module(module)
        except Exception as error:
            # The engines swallow these, and later say that a model is not supported.
            made_up.FAILED_IMPORTS[self.path] = error
            print(f"{self.name} could not be imported: {error!r}", file=sys.stderr)  # for --verbose
            made_up.guess(self.name)
            raise
        for patch in (*_PATCHES.pop(self.name, ()), *_PATCHES.get(f"{self.name.partition('.')[0]}.*", ())):
            patch(module)


def stand_in_for(missing: Sequence[str], compiled: Iterable[str], unmet: Mapping[str, str]) -> None:
    """Answer imports of these packages, and of these extension modules, with empty modules.

    `unmet` has the versions that were asked for and could not be had, which the engines check as they start.
    """
    LEFT_OUT.update(missing)
    sys.meta_path.insert(0, _Finder(missing, compiled))

    # Whether the reporter has an optional library, and whether a required one loads, is not known.
    @around(importlib.util, "find_spec")
    def find_spec(original: Callable[..., Any], name: str, package: str | None = None) -> Any:
        spec = original(name, package)
        if "." not in name and (spec is None or isinstance(spec.loader, _Finder)):
            if not is_asked_by_an_engine():
                return None
            made_up.guess(name)
        return spec

    @around(metadata, "version")
    def version(original: Callable[..., Any], distribution_name: str) -> Any:
        wanted = unmet.get(distribution_name.replace("_", "-").lower())
        if wanted or distribution_name in ("torch", "triton"):
            made_up.guess(f"the version of {distribution_name}")
        return wanted or original(distribution_name)

    @around(metadata, "packages_distributions")
    def owners(original: Callable[..., Any]) -> Any:
        found = original()
        # A copied release has no list of its files, and is alone in its folder.
        for about in (about for folder in sys.path for about in Path(folder).glob("*.dist-info")):
            if (about.parent / "copy.json").exists():
                for package in filter(Path.is_dir, about.parent.iterdir()):
                    found.setdefault(package.name, [about.name.partition("-")[0]])
        return found

    @after_import("ray")
    def no_cluster(ray: Any) -> None:
        answer(ray, is_initialized=False)


def after_import(*names: str) -> Callable[[Callable[[Any], None]], Callable[[Any], None]]:
    """Call the decorated function with each of these modules once it is imported. A release may have none of them.

    `flashinfer.*` stands for every module of a package.
    """

    def register(patch: Callable[[Any], None]) -> Callable[[Any], None]:
        for name in names:
            if name in sys.modules:
                patch(sys.modules[name])
            else:
                _PATCHES.setdefault(name, []).append(patch)
        return patch

    return register


def first_module(*names: str) -> Any:
    """Import the first of these modules that the release has."""
    for name in names[:-1]:
        try:
            return importlib.import_module(name)  # upstream's
        except ModuleNotFoundError as error:
            if not name.startswith(error.name or "?"):
                raise
    return importlib.import_module(names[-1])  # upstream's


def is_asked_by_an_engine() -> bool:
    """Say whether the nearest caller that is not ours is an engine, or one of its kernel libraries."""
    frame: types.FrameType | None = sys._getframe(2)  # noqa: SLF001
    while frame and re.search("importlib|^diagtools", frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__name__", "")).partition(".")[0] in _ENGINES


def _version_of(module: str) -> str:
    try:
        return metadata.version(module)
    except metadata.PackageNotFoundError:
        return "9999"  # new enough for any check
