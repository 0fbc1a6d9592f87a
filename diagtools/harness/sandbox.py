"""Run chosen files of a release, unmodified, with placeholders for whatever else they import.

This keeps imports apart; it is no security boundary. It changes the process for good, so it is
used only in a throwaway child. Standard library only.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import linecache
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.harness.bytecode import compiled
from diagtools.harness.placeholder import Placeholder
from diagtools.upstream.build import Build, UnavailableError

# Other libraries get placeholders even where installed, so a result is the same on every machine.
_REAL_LIBRARIES = {"torch", "typing_extensions", *sys.stdlib_module_names}


class NotApplicableError(Exception):
    """This build lacks the feature that the scenario is about."""


class NotAffectedError(NotApplicableError):
    """This machine cannot have the failure."""


class Sandbox:
    """An import hook that runs the chosen files of a release, and answers other imports with placeholders."""

    def __init__(self, builds: Sequence[Build], whole: Sequence[str] = ()) -> None:
        """`whole` names the projects that are imported in the ordinary way."""
        self._builds = {build.package: build for build in builds}
        self._sandboxed = {*ENGINE_MODULES, *self._builds} - set(whole)
        self._libraries = {*_REAL_LIBRARIES, *self._sandboxed, *whole}
        self._real: set[str] = set()
        self._names: dict[str, Any] = {"init_logger": lambda name: _Logger(self.log)}
        self._loading = 0
        self.stand_ins: list[str] = []
        self.files_run: list[str] = []
        self.placeholders: set[str] = set()
        self.consulted: set[str] = set()
        self.relied_on: list[str] = []  # placeholders that the scenario itself imported or called
        self.log: list[str] = []
        sys.meta_path.insert(0, self)

    def stand_in(self, description: str, **names: Any) -> None:
        """Declare a stand-in. Each name answers from whichever placeholder module is asked for it."""
        self.stand_ins.append(description)
        self._names.update(names)

    def stand_in_module(self, name: str, description: str, **attributes: Any) -> None:
        """Declare a stand-in for a whole library, which the released code then finds installed."""
        module = importlib.util.module_from_spec(ModuleSpec(name, None))
        vars(module).update(attributes)
        sys.modules[name] = module
        self._libraries.add(name)
        self.stand_ins.append(description)

    def allow(self, *modules: str) -> None:
        """Run these modules for real when they are imported, if the build has them."""
        for module in set(modules) - self._real:
            sys.modules.pop(module, None)  # an earlier import may have been given a placeholder
        self._real.update(modules)

    def use_installed(self, *libraries: str) -> None:
        """Let the released code import these libraries for real. Where one is lacking, the scenario is not run."""
        if lacking := [name for name in libraries if importlib.util.find_spec(name) is None]:
            raise UnavailableError(f"this Python lacks `{lacking[0]}`")
        self._libraries.update(libraries)

    def load(self, module: str) -> Any:
        """Run a released module, and return it. Raises NotApplicableError if the release has none of that name."""
        if self._path(module) is None:
            raise NotApplicableError(f"this build has no {module}")
        self.allow(module)
        return importlib.import_module(module)

    def find(self, text: str, under: str) -> str | None:
        """Return the first module below a path, such as `vllm/v1/`, whose source holds `text`."""
        return next(self._builds[under.partition("/")[0]].modules_with(text, under), None)

    def placeholder(self, name: str) -> Any:
        """Return an empty object. If the released code calls or tests it, the result says so."""
        return Placeholder(name, self._note_consulted)

    def settings(self, name: str, **values: Any) -> Any:
        """Return a configuration object that has the given values, and placeholders for the rest."""
        settings = self.placeholder(name)
        vars(settings).update(values)
        return settings

    def builtins_of_the_scenario(self) -> dict[str, Any]:
        """Return the builtins for a reproducer's own file. They note an import that gives it a placeholder."""

        def import_and_note(name: str, *arguments: Any, **options: Any) -> Any:
            module = builtins.__import__(name, *arguments, **options)
            names = arguments[2] if len(arguments) > 2 and arguments[2] else ()
            imported = {name, *(f"{name}.{item}" for item in names)}
            if name in self.placeholders and not imported & self._real:
                self.relied_on.append(name)
            return module

        return {**vars(builtins), "__import__": import_and_note}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Claim the import of any module of a sandboxed package. Python calls this."""
        if name.partition(".")[0] not in self._sandboxed:
            return None
        file = self._path(name) if name in self._real else None
        is_package = file is None or file.endswith("__init__.py")
        return ModuleSpec(name, self, origin=file, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for an ordinary module. Python calls this."""

    def exec_module(self, module: ModuleType) -> None:
        """Run a module's released file, or make the module a placeholder. Python calls this."""
        file = module.__spec__.origin if module.__spec__ else None
        if file is None:
            self.placeholders.add(module.__name__)
            vars(module)["__getattr__"] = lambda name: self._answer(module.__name__, name)
            return
        build = self._builds[file.partition("/")[0]]
        source = build.read(file)
        # Tracebacks then show the released lines under the wheel's own path.
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        vars(module).update(__file__=file, __builtins__={**vars(builtins), "__import__": self._import})
        self.files_run.append(file)
        self._loading += 1
        try:
            exec(compiled(build, file, source), vars(module))
        finally:
            self._loading -= 1

    def _path(self, module: str) -> str | None:
        build = self._builds.get(module.partition(".")[0])
        stem = module.replace(".", "/")
        return next((p for p in (f"{stem}.py", f"{stem}/__init__.py") if build and p in build.paths), None)

    def _answer(self, module: str, name: str) -> Any:
        if name in self._names:
            return self._names[name]
        if name.startswith("__"):
            raise AttributeError(name)
        if f"{module}.{name}" in self._real:
            return importlib.import_module(f"{module}.{name}")
        return Placeholder(name, self._note_answer_consulted)

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> Any:
        library = name.partition(".")[0]
        if level or library in self._libraries:
            return builtins.__import__(name, globals, locals, fromlist, level)
        self.placeholders.add(library)
        if fromlist:
            return SimpleNamespace(**{item: self._answer(name, item) for item in fromlist})
        return self.placeholder(library)

    def _note_consulted(self, name: str) -> None:
        if not self._loading:
            self.consulted.add(name)

    def _note_answer_consulted(self, name: str) -> None:
        """A loaded module may only pass on a name from one that is not loaded, as after upstream moves a function."""
        self._note_consulted(name)
        caller = sys._getframe(2)  # noqa: SLF001
        if caller.f_globals.get("__name__") == "<run_path>":  # the reproducer's own file
            self.relied_on.append(name)


class _Logger:
    """Keeps what the released code logs at INFO and above."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines

    def __getattr__(self, method: str) -> Callable[..., None]:
        level = method.removesuffix("_once").upper()

        def write(message: object, *args: object, **options: object) -> None:
            if level in ("INFO", "WARNING", "ERROR"):
                line = f"{level} {str(message) % args if args else message}"
                if line not in self._lines:
                    self._lines.append(line)

        return write
