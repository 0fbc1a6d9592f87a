"""Compare the report's packages with what a release requires."""

from __future__ import annotations

import contextlib
import email.parser
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from diagtools.engines.versions import parse_version
from diagtools.facts.report import Report
from diagtools.facts.system import System, package_name
from diagtools.tasks.leads.leads import Checked, SeenIn, Skew

# The extras that an engine's own instructions install on CUDA. Any other counts only if the error leads to it.
_USUAL_EXTRAS = ("srt", "runtime-common", "flashinfer")
# The wheels on the index are built for CUDA; a build for another platform has its own versions of these.
_PLATFORM_BOUND = r"torch\w*|triton|xformers|nvidia-.*|cuda-.*|flashinfer-.*|sgl(?:ang)?-kernel|numba|ray"
_IMPORTED_AS = {
    "apache-tvm-ffi": "tvm_ffi",
    "flashinfer-python": "flashinfer",
    "opencv-python-headless": "cv2",
    "pillow": "PIL",
    "protobuf": "google",
    "pyyaml": "yaml",
    "pyzmq": "zmq",
    "sglang-kernel": "sgl_kernel",
}
_PYTHONS = tuple(f"3.{minor}.0" for minor in range(9, 15))


def requirements_in(metadata: str) -> list[Requirement]:
    """Return the requirements in a wheel's metadata, skipping those that cannot be parsed."""
    found = []
    for line in email.parser.HeaderParser().parsestr(metadata).get_all("Requires-Dist") or ():
        with contextlib.suppress(InvalidRequirement):  # old metadata may use a syntax that is no longer valid
            found.append(Requirement(line))
    return found


def pinned(requirements: Sequence[Requirement], package: str) -> Version | None:
    """Return the version that the requirements pin the package to with `==`, if they do."""
    clauses = (clause for one in requirements if package_name(one.name) == package for clause in one.specifier)
    return next((parse_version(clause.version) for clause in clauses if clause.operator == "=="), None)


def compare(
    report: Report, project: str, required: Mapping[Version, Sequence[Requirement]]
) -> tuple[Checked, list[Skew]]:
    """Compare the report's packages with the releases' requirements. Return what was checked, and the mismatches.

    With several releases, a mismatch is a package that suits none of them, nor a build between them.
    """

    def is_between_pins(skew: Skew) -> bool:
        pins = [pin for requirements in required.values() if (pin := pinned(requirements, skew.package))]
        return len(pins) > 1 and bool(skew.installed and min(pins) < Version(skew.installed) < max(pins))

    (count, first), *others = (_against(report, project, release, required[release]) for release in required)
    found = [skew for name, skew in first.items() if all(name in other for _, other in others)]
    return Checked(project, tuple(map(str, required)), count), [skew for skew in found if not is_between_pins(skew)]


def _against(
    report: Report, project: str, release: Version, requirements: Sequence[Requirement]
) -> tuple[int, dict[str, Skew]]:
    system = report.system
    compared = set()
    found = dict[str, Skew]()
    for requirement in requirements:
        name = package_name(requirement.name)
        fact, seen_in = system.package(name), _seen_in(report, name)
        installed = parse_version(fact.value)
        if name == project or not (installed or fact.gap == "absent"):  # a pasted list shows only some packages
            continue
        if report.platform not in ("cuda", None) and re.fullmatch(_PLATFORM_BOUND, name):
            continue
        extra = _extra_that_needs(requirement, system)
        uses_the_extra = installed and (extra in _USUAL_EXTRAS or seen_in)
        if extra is None or (extra and not uses_the_extra):
            continue
        compared.add(name)
        if installed is None or not requirement.specifier.contains(installed, prereleases=True):
            skew = Skew(project, str(release), name, str(requirement.specifier), fact.value, extra or None, seen_in)
            found.setdefault(name, skew)
    return len(compared), found


def by_relevance(report: Report, skews: Sequence[Skew]) -> tuple[Skew, ...]:
    """Sort the mismatches by how close they are to the root error.

    Packages in the traceback come first, the innermost first. Then come those that the message names.
    """
    passed = [frame.package for frame in reversed(report.root_error.frames)] if report.root_error else []

    def distance(skew: Skew) -> int:
        module = _module(skew.package)
        if module in passed:
            return passed.index(module)
        return len(passed) if skew.seen_in else len(passed) + 1

    return tuple(sorted(skews, key=distance))


def _module(package: str) -> str:
    return _IMPORTED_AS.get(package, package.replace("-", "_"))


def _seen_in(report: Report, package: str) -> SeenIn | None:
    if (error := report.root_error) is None:
        return None
    if any(frame.package == _module(package) for frame in error.frames):
        return "traceback"
    names = "|".join(map(re.escape, (package, _module(package))))
    return "message" if re.search(rf"(?i)(?<![\w-])(?:{names})(?![\w-])", error.headline) else None


def _extra_that_needs(requirement: Requirement, system: System) -> str | None:
    """Return the extra that needs the requirement on every machine that the reporter may have, or None.

    The extra "" is a plain install.
    """
    marker = requirement.marker
    if marker is None:
        return ""
    machines = list(_machines(system))
    for extra in ("", *re.findall(r'extra == "([^"]+)"', str(marker))):
        with contextlib.suppress(ValueError, KeyError):  # a comparison or a variable that packaging does not know
            if all(marker.evaluate({**machine, "extra": extra}) for machine in machines):
                return canonicalize_name(extra)
    return None


def _machines(system: System) -> Iterator[dict[str, str]]:
    """Each machine that the report may come from, so that no marker is answered by the triager's own."""
    python = re.match(r"(?P<series>3\.\d{1,2})(?P<patch>\.\d{1,3})?", system.python.value or "")
    pythons = [python["series"] + (python["patch"] or ".0")] if python else _PYTHONS
    named = system.os.value or ""
    if "Windows" in named:
        sys_platform, platform_system, os_name = "win32", "Windows", "nt"
    elif "macOS" in named:
        sys_platform, platform_system, os_name = "darwin", "Darwin", "posix"
    else:
        sys_platform, platform_system, os_name = "linux", "Linux", "posix"
    for full, arch in itertools.product(pythons, [system.arch.value] if system.arch.value else ["x86_64", "aarch64"]):
        yield {
            "python_version": full.rpartition(".")[0],
            "python_full_version": full,
            "platform_machine": arch,
            "sys_platform": sys_platform,
            "platform_system": platform_system,
            "os_name": os_name,
        }
