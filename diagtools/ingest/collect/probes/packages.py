"""List an environment from its files alone. It needs no pip, and imports none of the packages."""

from __future__ import annotations

import importlib.machinery
import os
import re
import sys
import sysconfig

TYPE_CHECKING = False
if TYPE_CHECKING:
    from diagtools.ingest.collect.probes.run_probe import Reply


def probe(reply: Reply, *engines: str) -> None:
    """Send each package's version, and the requirements of those named in `engines`."""
    reply.tell("python", sys.version.split()[0])
    reply.tell("python_build", f"{' '.join(sys.version.split()[1:])} ({sys.maxsize.bit_length() + 1}-bit runtime)")
    reply.ask("python_headers", lambda: os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")))
    versions, requires = {}, {}
    for path in _metadata_files():
        headers = _headers(path)
        name = re.sub(r"[-_.]+", "-", headers.get("Name", [""])[0]).lower()
        if name and "Version" in headers and name not in versions:  # the first on sys.path is the one imported
            versions[name] = headers["Version"][0]
            if name in engines:
                requires[name] = headers.get("Requires-Dist", [])
    reply.tell("versions", versions)
    reply.tell("requires", requires)
    reply.ask("torch_build", _torch_build)
    reply.ask("conda", _conda)


def _metadata_files() -> list[str]:
    # importlib.metadata takes ten times as long, most of it to parse each package's description as an e-mail.
    found = []
    for folder in filter(os.path.isdir, sys.path):
        for entry in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else ():
            path = os.path.join(folder, entry)
            if entry.endswith(".dist-info"):
                found.append(os.path.join(path, "METADATA"))
            elif entry.endswith(".egg-info") or entry == "EGG-INFO":
                found.append(os.path.join(path, "PKG-INFO") if os.path.isdir(path) else path)
    return found


def _headers(path: str) -> dict[str, list[str]]:
    headers: dict[str, list[str]] = {}
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            for line in file:
                if line == "\n":
                    break
                if line.startswith(("Name:", "Version:", "Requires-Dist:")):
                    key, _, value = line.partition(":")
                    headers.setdefault(key, []).append(value.strip())
    except OSError:  # an interrupted install leaves the folder without the file
        pass
    return headers


def _torch_build() -> dict[str, str] | None:
    """The constants in torch/version.py, read as text."""
    specs = (finder.find_spec("torch", None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None)
    if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
        return None
    with open(os.path.join(os.path.dirname(spec.loader.path), "version.py"), encoding="utf-8") as file:
        return dict(re.findall(r"""^(\w+)(?::[^=\n]+)? = ['"]?([^'"\n]+)""", file.read(), re.MULTILINE))


def _conda() -> list[list[str]] | None:
    """Name, version and build of what conda installed into this very environment."""
    folder = os.path.join(sys.prefix, "conda-meta")
    if not os.path.isdir(folder):
        return None
    records = (name[: -len(".json")].rsplit("-", 2) for name in sorted(os.listdir(folder)) if name.endswith(".json"))
    return [record for record in records if len(record) == 3]
