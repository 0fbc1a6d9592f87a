"""Where pip would look for a package, by the rules in pip's "Configuration" topic.

Read here rather than asked of pip, which environments made by uv lack.
"""

from __future__ import annotations

import configparser
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from diagtools.upstream.build import UnavailableError

_TRUE = {"1", "true", "t", "yes", "y", "on"}


@dataclass(frozen=True)
class PipConfig:
    """The settings of pip that say where and how to download."""

    indexes: tuple[str, ...]
    find_links: tuple[str, ...]
    trusted_hosts: tuple[str, ...]
    cert: str | None
    client_cert: str | None
    proxy: str | None
    timeout: float
    retries: int


def read_pip_config() -> PipConfig:
    """Return the settings that pip would use here, from its files and variables."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    options = _options()

    def path(name: str) -> str | None:
        return str(Path(options[name]).expanduser()) if name in options else None

    indexes = [options.get("index-url", PYPI_SIMPLE_ENDPOINT), *options.get("extra-index-url", "").split()]
    try:
        timeout = float(options.get("timeout", 15))
        retries = int(options.get("retries", 2))
    except ValueError as error:
        raise UnavailableError(f"pip's timeout or retries setting is not a number: {error}") from error
    return PipConfig(
        indexes=() if options.get("no-index", "").lower() in _TRUE else tuple(indexes),
        find_links=tuple(options.get("find-links", "").split()),
        trusted_hosts=tuple(options.get("trusted-host", "").split()),
        cert=path("cert"),
        client_cert=path("client-cert"),
        proxy=options.get("proxy"),
        timeout=timeout,
        retries=retries,
    )


def _options() -> dict[str, str]:
    parser = configparser.RawConfigParser()
    try:
        parser.read(_config_files(), encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UnavailableError(f"pip's configuration cannot be read: {error}") from error
    # The command's section beats [global] whichever file holds it, and variables beat both: pip's before uv's.
    items = [item for name in ("global", "install") if parser.has_section(name) for item in parser.items(name)]
    items += _uv_options(dict(items))
    items += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {_option_name(name): value for name, value in items if value}


def _uv_options(of_pip: dict[str, str]) -> list[tuple[str, str]]:
    """Where uv made the environment, often only its variables name the index. An entry may be NAME=URL."""

    def urls(*variables: str) -> list[str]:
        return [re.sub(r"^[\w.-]+=", "", entry) for name in variables for entry in os.environ.get(name, "").split()]

    options = [("index-url", url) for url in urls("UV_DEFAULT_INDEX", "UV_INDEX_URL")[:1]]
    if more := urls("UV_INDEX", "UV_EXTRA_INDEX_URL"):
        options.append(("extra-index-url", " ".join([*more, of_pip.get("extra-index-url", "")])))
    return options


def _option_name(spelling: str) -> str:
    name = spelling.lower().replace("_", "-").removeprefix("--")
    return {"default-timeout": "timeout", "pypi-url": "index-url"}.get(name, name)


def _config_files() -> list[Path]:
    """Weakest first: global, user, site, then PIP_CONFIG_FILE."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    home = Path.home()
    if sys.platform == "win32":
        name = "pip.ini"
        shared = [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip")]
        personal = [home / "pip", Path(os.environ.get("APPDATA", home), "pip")]
    elif sys.platform == "darwin":
        name = "pip.conf"
        shared = [Path("/Library/Application Support/pip")]
        support = home / "Library/Application Support/pip"
        personal = [home / ".pip", support if support.is_dir() else home / ".config/pip"]
    else:
        name = "pip.conf"
        xdg_folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        shared = [*(Path(folder, "pip") for folder in xdg_folders), Path("/etc")]
        personal = [home / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
    if named and Path(named).exists():
        personal = []
    files = [folder / name for folder in (*shared, *personal, Path(sys.prefix))]
    return [*files, Path(named)] if named else files
