"""uv, set to use pip's indexes. It takes wheels only, so no package's code runs while it is installed."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import replay_folder
from diagtools.upstream.environment.installed_files import match_their_wheels
from diagtools.upstream.environment.interpreter import Interpreter
from diagtools.upstream.pip_config import read_pip_config
from diagtools.upstream.wheel_reader import local_path

T = TypeVar("T")
_log = logging.getLogger(__name__)
_MOST_SECONDS = 3600


class NoSolutionError(UnavailableError):
    """The index answered, but no set of wheels meets the requirements."""


@dataclass(frozen=True)
class Resolved:
    """One package of a solution."""

    version: str
    wheel_bytes: int | None  # None if the index does not say


def resolve(
    requirements: Iterable[str],
    python: Interpreter,
    *,
    overrides: Iterable[str] = (),
    without: Iterable[str] = (),
    options: Iterable[str] = (),
) -> dict[str, Resolved]:
    """Return the packages that the requirements need, by name, without downloading them."""
    with tempfile.TemporaryDirectory() as scratch:
        files = {"requirements": requirements, "overrides": overrides, "excludes": without}
        for name, lines in files.items():
            Path(scratch, f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
        lists = ["requirements.txt", "--overrides", "overrides.txt", "--excludes", "excludes.txt"]
        arguments = ["compile", *lists, "--format", "pylock.toml", "--python", python.path, *options]
        if not read_pip_config().indexes:
            # For a local wheel uv reads its own unpacked copy, and silently takes an older one if that is damaged.
            lock = _uv_pip([*arguments, "--no-cache"], scratch)
        else:
            lock = _despite_a_damaged_cache(lambda extra: _uv_pip([*arguments, *extra], scratch))
    return {
        package["name"]: Resolved(package["version"], _wheel_bytes(package.get("wheels", ()), python))
        for package in parse_toml(lock).get("packages", ())
    }


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML on any Python that we support."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib  # it comes with the extra `replay`
    return tomllib.loads(text)


def install(
    packages: Mapping[str, Resolved],
    python: Interpreter,
    target: Path,
    label: str,
    *,
    progress: bool,
    options: Iterable[str] = (),
) -> None:
    """Install exactly these packages into a folder. Folders share their files, as hard links into uv's cache."""
    if progress:
        known = [package.wheel_bytes for package in packages.values() if package.wheel_bytes]
        size = f"up to {sum(known) / 1e6:.0f} MB" if known else "the index gives no size"
        print(f"Fetching {label}: {size}", file=sys.stderr, flush=True)
    pins = [f"{name}=={package.version}" for name, package in packages.items()]
    arguments = ["install", "--no-deps", "--link-mode", "hardlink", "--python", python.path, *options, *pins]

    def attempt(extra: list[str]) -> None:
        # In a folder of its own, since uv cannot install over what a failed attempt has left.
        with tempfile.TemporaryDirectory(dir=target) as scratch:
            site = Path(scratch, "site")
            _uv_pip([*arguments, "--target", str(site), *extra], scratch, draws=progress and sys.stderr.isatty())
            # uv trusts its cache, and a file that is damaged in one folder is damaged there too, through the link.
            if "--no-cache" not in extra and not match_their_wheels(site, packages):
                raise UnavailableError("uv's cache is damaged")
            shutil.copytree(site, target, copy_function=os.replace, dirs_exist_ok=True)

    _despite_a_damaged_cache(attempt)


def _despite_a_damaged_cache(attempt: Callable[[list[str]], T]) -> T:
    """Call `attempt` with no extra options for uv and, if it fails, with those that leave uv's cache aside."""
    try:
        return attempt([])
    except NoSolutionError:
        raise
    except UnavailableError as error:
        _log.debug("trying without uv's cache, since %s", error)
    result = attempt(["--no-cache"])
    # Only now is the cache known to be at fault: a lost connection must not cost what is downloaded.
    # uv waits for others that use it, and the environments keep their files, which are hard links.
    _uv(["cache", "clean"], tempfile.gettempdir())
    return result


def _wheel_bytes(wheels: Iterable[Mapping[str, object]], python: Interpreter) -> int | None:
    version = tuple(map(int, python.minor.split(".")))
    abi = f"cp{python.abi.split('-')[1]}"
    usable = {*cpython_tags(version, [abi]), *compatible_tags(version, abi)}
    for wheel in wheels:
        location = str(wheel.get("url") or wheel.get("path"))
        filename = str(wheel.get("name") or location.rpartition("/")[2]).replace("%2B", "+")
        if not usable.isdisjoint(parse_wheel_filename(filename)[3]):
            if (file := local_path(location)) and file.is_file():
                return file.stat().st_size
            size = wheel.get("size")
            return size if isinstance(size, int) else None
    return None


def _uv_pip(arguments: list[str], folder: str, *, draws: bool = False) -> str:
    offline = [] if read_pip_config().indexes else ["--no-index"]
    return _uv(["pip", *arguments, "--only-binary", ":all:", *offline], folder, draws=draws)


def _uv(arguments: list[str], folder: str, *, draws: bool = False) -> str:
    """Run uv, and return its output. If it `draws`, its own progress bars and errors go to the terminal."""
    from uv import find_uv_bin

    _log.debug("uv %s", " ".join(arguments))
    try:
        done = subprocess.run(
            [find_uv_bin(), *arguments, "--no-config"],
            cwd=folder,
            env=_variables(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if draws else subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise UnavailableError("uv did not finish in an hour") from error
    if done.returncode == 0:
        return done.stdout
    # An index's address may hold a login, or name a private host.
    said = " ".join(line for line in (done.stderr or "").splitlines() if not line.startswith("warning"))
    said = " ".join(re.sub(r"\w+://[^\s`)]+", "the index", said).split())
    if "No solution found" in said:
        raise NoSolutionError(said[said.index("No solution found") :])
    # uv ends on the cause, after a path that may be long.
    if cause := re.search(r"No space left on device|Disk quota exceeded|File too large", said):
        raise UnavailableError(f"it cannot be written to the cache ({cause[0].lower()})")
    raise UnavailableError(f"uv failed ({said[:300] or 'see above'})")


def _variables() -> dict[str, str]:
    """Return uv's settings as variables, since an index's login must not show in the list of processes."""
    config = read_pip_config()
    settings = {
        "UV_CACHE_DIR": str(replay_folder("uv")),
        "UV_DEFAULT_INDEX": "".join(config.indexes[:1]),
        "UV_INDEX": " ".join(config.indexes[1:]),
        "UV_FIND_LINKS": ",".join(config.find_links),
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # as pip does
        "UV_INSECURE_HOST": " ".join(config.trusted_hosts),
        "UV_HTTP_TIMEOUT": str(max(30, int(config.timeout))),
        "UV_NATIVE_TLS": "1",
        "SSL_CERT_FILE": config.cert,
        "SSL_CLIENT_CERT": config.client_cert,
        "ALL_PROXY": config.proxy,
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    return {**inherited, "NO_COLOR": "1", **{name: value for name, value in settings.items() if value}}
