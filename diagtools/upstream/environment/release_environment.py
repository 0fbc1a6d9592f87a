"""Build the environment of one revision, with the reporter's versions of its requirements."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from diagtools.engines.engine import Server
from diagtools.engines.versions import parse_version, release_of
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import replay_folder, why_lacking
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.environment import left_out
from diagtools.upstream.environment.installer import NoSolutionError, Resolved, install, resolve
from diagtools.upstream.environment.interpreter import Interpreter, find_interpreter, minor_of, own_interpreter
from diagtools.upstream.environment.python_copy import PythonCopy, nearest_on_the_index, python_copy, write_metadata
from diagtools.upstream.environment.recent_failures import unless_it_failed_lately
from diagtools.upstream.environment.shared_torch import TORCH_REQUIREMENTS, shared_torch

# Today's versions of an open-ended requirement often break an old release. So the first try sees the index as it was
# soon after the release, and later tries see more of it, as the reporter's own versions may need.
_DAYS_AFTER_RELEASE = (7, 90, 270, None)
_CONTENTS = "environment.json"
_ANY_DATE = "2200-01-01"
_RECIPE = 3  # raise it when a change here must rebuild the cached environments


@dataclass(frozen=True)
class ReleaseEnvironment:
    """What a child needs to import a release."""

    path: tuple[str, ...]  # for `sys.path`
    packages: dict[str, str]  # everything that is really there, with its version
    compiled_modules: tuple[str, ...]  # of the engine and its kernel libraries, which are not there
    missing_modules: tuple[str, ...]  # the top-level modules of the requirements that are left out
    unmet: dict[str, str]  # the versions that the index does not have
    pinned_torch: str | None
    skew: dict[str, str]  # the reporter's versions that the release's own requirements exclude
    interpreter: str  # the path of the Python that it is built for
    python: str  # that one's minor version, such as "3.11"
    interpreter_files: tuple[str, ...]  # what that one needs of its own installation
    why_other_python: str | None = None  # if it is not the one that was asked for
    has_cuda_torch: bool = False
    refused: tuple[str, ...] = ()  # requirements that a revision outside the main branch tried to add

    @property
    def readable(self) -> tuple[str, ...]:
        """Everything that a sandbox must show for it."""
        return (*self.interpreter_files, *self.path)


def release_environment(
    engine: Server,
    main: PythonCopy,
    reported: Mapping[str, str],
    *,
    with_flashinfer: bool,
    progress: bool,
    python: str | None = None,
    must_be_that_python: bool = False,
    flashinfer: PythonCopy | None = None,
) -> ReleaseEnvironment:
    """Return a revision's environment, built unless it is cached. `reported` holds the reporter's versions.

    A name in `reported` only chooses among versions of what the release requires, and never adds a package.
    `with_flashinfer` matters before vLLM 0.11.1, which uses FlashInfer without requiring it.
    It is built for the minor version of `python` where that can be done, and else for our own Python.
    With `must_be_that_python`, torch's CUDA build is fetched for it if need be. `flashinfer` replaces the pinned one.
    """
    given = [main, flashinfer] if flashinfer else [main]

    def build(interpreter: Interpreter, base: Path) -> ReleaseEnvironment:
        return _build(engine, given, reported, interpreter, base, with_flashinfer=with_flashinfer, progress=progress)

    ours, why_other_python = own_interpreter(), None
    if python and minor_of(python) != ours.minor:
        try:
            theirs = find_interpreter(minor_of(python))
            _check_python(main, theirs)
            base = _torch_for(theirs, any_build=must_be_that_python, progress=progress)
            with unless_it_failed_lately(
                f"{main.folder.name}-{_digest([theirs.abi, dict(reported), with_flashinfer])}"
            ):
                return build(theirs, base)
        except UnavailableError as error:
            why_other_python = str(error)
    _check_python(main, ours)
    return replace(build(ours, shared_torch(ours, progress=progress)), why_other_python=why_other_python)


def _torch_for(python: Interpreter, *, any_build: bool, progress: bool) -> Path:
    try:
        with unless_it_failed_lately(f"torch-{python.abi}"):
            return shared_torch(python, progress=progress)
    except UnavailableError:
        if not any_build:
            raise
    with unless_it_failed_lately(f"torch-cuda-{python.abi}"):
        return shared_torch(python, progress=progress, with_cuda=True)


def _check_python(main: PythonCopy, python: Interpreter) -> None:
    if not SpecifierSet(main.pythons).contains(python.version, prereleases=True):
        raise UnavailableError(f"{main.package} {main.version} needs Python {main.pythons}, not {python.version}")


def _digest(inputs: list[object]) -> str:
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:12]


def _build(
    engine: Server,
    given: list[PythonCopy],
    reported: Mapping[str, str],
    python: Interpreter,
    base: Path,
    *,
    with_flashinfer: bool,
    progress: bool,
) -> ReleaseEnvironment:
    main = given[0]
    label = f"{engine.package} {main.version}" if main.is_a_release else f"this revision of {engine.package}"
    wanted = {name: str(release) for name, printed in reported.items() if (release := _published(printed))}
    unmet: dict[str, str] = {}
    own = main.requirements(python, engine.install_extra)
    if with_flashinfer and "flashinfer-python" not in map(_name, own):
        optional = [r for r in main.requirements(python, "flashinfer") if _name(r) == "flashinfer-python"]
        own += [Requirement("flashinfer-python")] if "flashinfer-python" in wanted else optional
    not_given = [requirement for requirement in own if _name(requirement) not in (copy.package for copy in given)]
    copies = [*given, *_kernel_libraries(not_given, wanted, unmet, progress)]
    required = [*own, *(requirement for copy in copies[1:] for requirement in copy.requirements(python))]
    names = [_name(requirement) for requirement in required]
    never = left_out.never_resolved(names)
    overrides = {name: wanted[name] for name in sorted(wanted) if name not in (*never, engine.package)}
    overrides = {name: pin for name, pin in overrides.items() if not left_out.is_left_out(name)}
    copied = {copy.package: copy.version for copy in copies}
    absent = [name for name in names if name not in copied and name not in left_out.SHARED and name in never]

    def fill(folder: Path) -> None:
        real = [requirement for requirement in required if _name(requirement) not in never]
        real += map(Requirement, (*TORCH_REQUIREMENTS, *left_out.BROUGHT_IN))
        packages, dropped = _solve(real, overrides, never, main.uploaded, python, may_drop=not main.is_a_release)
        install(packages, python, folder, f"what {label} requires", progress=progress)
        for requirement in required:
            if _name(requirement) in absent and (pin := _pin(requirement)):
                write_metadata(folder, _name(requirement), pin)  # the engines check these versions at start-up
        versions = {name: package.version for name, package in packages.items()}
        (folder / _CONTENTS).write_text(json.dumps({"packages": versions, "unmet": dropped}), encoding="utf-8")

    inputs: list[object] = [_RECIPE, python.abi, copied, overrides]
    if not all(copy.is_a_release for copy in copies):  # commits with the same requirements share one
        inputs.append(sorted(map(str, required)))
    key = _digest(inputs)
    site = replay_folder("environments", f"{engine.package}-{main.version}-{key}")
    try:
        made_once(site, fill)
    except UnavailableError as error:
        raise UnavailableError(f"what {label} needs is {why_lacking(site)}, and {error}") from error
    contents = json.loads((site / _CONTENTS).read_bytes())
    packages = {**copied, **contents["packages"]}
    absent += [name for name in contents["unmet"] if name in names and name not in packages]
    return ReleaseEnvironment(
        path=(*(str(copy.folder) for copy in copies), str(site), str(base)),
        packages=packages,
        compiled_modules=tuple(module for copy in copies for module in copy.compiled_modules),
        missing_modules=tuple(sorted({module for name in absent for module in left_out.modules_of(name)})),
        unmet={**unmet, **contents["unmet"]},
        pinned_torch=next((_pin(requirement) for requirement in own if _name(requirement) == "torch"), None),
        skew={
            _name(r): packages[_name(r)]
            for r in own
            if packages.get(_name(r)) and packages[_name(r)] not in r.specifier
        },
        interpreter=python.path,
        python=python.minor,
        interpreter_files=tuple(python.files),
        has_cuda_torch=(base / "nvidia").is_dir(),
        refused=tuple(name for copy in copies for name in copy.refused),
    )


def _published(printed: str) -> Version | None:
    """A release candidate is on the index too, and the reporter's other versions may only work with it."""
    version = parse_version(printed)
    if version and version.pre and not (version.is_devrelease or version.local):
        return version
    return release_of(printed)


def _kernel_libraries(
    required: list[Requirement], wanted: Mapping[str, str], unmet: dict[str, str], progress: bool
) -> list[PythonCopy]:
    pins = {_name(requirement): _pin(requirement) for requirement in required if _name(requirement) in left_out.COPIED}
    copies = []
    for name, pin in pins.items():
        if version := wanted.get(name) or pin:
            available = nearest_on_the_index(name, version)
            if available != version:
                unmet[name] = version
            if available:
                copies.append(python_copy(name, available, progress=progress))
    return copies


def _solve(
    required: list[Requirement],
    overrides: Mapping[str, str],
    never: list[str],
    released: datetime | None,
    python: Interpreter,
    *,
    may_drop: bool,
) -> tuple[dict[str, Resolved], dict[str, str]]:
    """Return the packages to install, and the versions that had to be given up: the reporter's, or the release's.

    With `may_drop`, it goes without a requirement that has no wheel here. A commit may have one for a few days.
    """
    lines = [str(requirement) for requirement in required]
    exact = {_name(r): pin for r in required if (pin := _pin(r)) and str(r.specifier) == f"=={pin}"}
    pins = {name: f"{name}=={version}" for name, version in overrides.items()}
    given_up: dict[str, str] = {}
    while True:
        for days in _DAYS_AFTER_RELEASE if released else (None,):
            cutoff = []
            if released and days:
                cutoff = ["--exclude-newer", (released + timedelta(days)).isoformat()]
                # Or one late version of the reporter's would move every other package forward.
                cutoff += [f"--exclude-newer-package={name}={_ANY_DATE}" for name in pins]
            try:
                return resolve(lines, python, overrides=pins.values(), without=never, options=cutoff), given_up
            except NoSolutionError as error:
                failure = str(error)
        blamed = set(re.findall(r"([\w.-]+)==", failure)) - set(given_up)
        loosened = {name: version for name, version in overrides.items() if name in blamed}
        for name in loosened:
            del pins[name]
        if not loosened:
            loosened = {name: version for name, version in exact.items() if name in blamed}
            pins.update({name: f"{name}<={_final(version)}" for name, version in loosened.items()})
        if not loosened and may_drop:
            named = set(re.findall(r"you require ([\w.-]+)", failure)) - set(given_up)
            loosened = {_name(r): _pin(r) or "0" for r in required if _name(r) in named and len(named) == 1}
            never = [*never, *loosened]
        if not loosened:
            raise UnavailableError(failure[:400])
        given_up.update(loosened)


def _final(version: str) -> str:
    """A beta may be gone from the index with all before it, as the apache-tvm-ffi of FlashInfer 0.4 is."""
    return Version(version).base_version if Version(version).is_prerelease else version


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _pin(requirement: Requirement) -> str | None:
    """Return the one version that a requirement allows, or else the lowest that it names."""
    by_operator = {specifier.operator: specifier.version for specifier in requirement.specifier}
    return (by_operator.get("==") or by_operator.get(">=") or "").removesuffix(".*") or None
