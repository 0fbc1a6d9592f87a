"""What a commit requires. Its files are only read, since running setup.py would run a stranger's code."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from diagtools.engines.engine import Engine
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment.installer import parse_toml

Read = Callable[[str], str | None]  # a file's text by its path in the repository
_MOST_FILES = 20
# Before 0.11.1, vLLM has its FlashInfer among the extras in setup.py.
_FLASHINFER_EXTRA = re.compile(r'"flashinfer":\s*\["(flashinfer-python==[\w.]+)"\]')


def requirements_of(project: Engine, read: Read) -> list[Requirement] | None:
    """Return the requirements with their extras as markers, or None if there is no file of them."""
    text = read(project.requirements_file)
    if text is None:
        return None
    try:
        if project.requirements_file.endswith(".toml"):
            return list(_of_pyproject(text))
        extra = [_in_extra(line, "flashinfer") for line in _FLASHINFER_EXTRA.findall(read("setup.py") or "")]
        return [*map(Requirement, _lines(project.requirements_file, read)), *extra]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise UnavailableError(f"the requirements in {project.requirements_file} cannot be read ({cause})") from error


def without_new_packages(
    asked: Iterable[Requirement], trusted: Iterable[Requirement]
) -> tuple[list[Requirement], list[str]]:
    """Return the requirements that only choose a version of a trusted package, and the names of what was refused."""
    extras: dict[str, set[str]] = {}
    for requirement in trusted:
        if not requirement.url:  # it is never installed, so its name on the index could be anybody's
            extras.setdefault(canonicalize_name(requirement.name), set()).update(requirement.extras)
    allowed, refused = [], []
    for requirement in (requirement for requirement in asked if not requirement.url):
        name = canonicalize_name(requirement.name)
        if name not in extras:
            refused.append(str(name))
            continue
        refused += [f"{name}[{extra}]" for extra in sorted(requirement.extras - extras[name])]  # an extra adds packages
        requirement.extras &= extras[name]
        allowed.append(requirement)
    return allowed, list(dict.fromkeys(refused))


def _lines(first: str, read: Read) -> Iterator[str]:
    """Yield the requirements of a file and of those that it includes. Options, such as another index, are dropped."""
    paths = [first]
    for path in paths:
        for line in (read(path) or "").replace("\\\n", " ").splitlines():
            words = re.sub(r"(?:^|\s)#.*|\s--hash.*", "", line).strip()
            if included := re.fullmatch(r"(?:-r|--requirement)[ =]*(\S+)", words):
                other = posixpath.normpath(posixpath.join(posixpath.dirname(path), included[1]))
                if other not in paths and len(paths) < _MOST_FILES:
                    paths.append(other)
            elif words and not re.match(r"[-./]|[\w+]+://", words):
                yield words


def _of_pyproject(text: str) -> Iterator[Requirement]:
    project = parse_toml(text)["project"]
    yield from map(Requirement, project.get("dependencies", ()))
    for extra, lines in project.get("optional-dependencies", {}).items():
        yield from (_in_extra(line, canonicalize_name(extra, validate=True)) for line in lines)


def _in_extra(line: str, extra: str) -> Requirement:
    requirement = Requirement(line)
    condition = f"({requirement.marker}) and " if requirement.marker else ""
    requirement.marker = Marker(f'{condition}extra == "{extra}"')
    return requirement
