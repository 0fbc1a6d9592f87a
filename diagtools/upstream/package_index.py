"""Find a release's wheel on the indexes that pip would use."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import InvalidSdistFilename, InvalidWheelFilename, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import ACCEPT_JSON_PREFERRED, ProjectPage, UnsupportedRepoVersionError
from requests.adapters import Retry

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.pip_config import PipConfig
from diagtools.upstream.wheel_reader import Wheel, local_path
from diagtools.util.web import Adapter, describe_failure

_log = logging.getLogger(__name__)
_CONNECT_SECONDS = 10


class Index:
    """The indexes and find-links that pip is set to use, with its logins, proxy and certificates."""

    def __init__(self, config: PipConfig) -> None:
        self._config = config
        self.page_bytes = 0  # of the listings read so far
        self._session = requests.Session()
        retry = Retry(config.retries, connect=0, status_forcelist=(500, 502, 503, 504), backoff_factor=0.3)
        self._session.mount("http://", Adapter(system_trust=False, max_retries=retry))
        self._session.mount("https://", Adapter(system_trust=not config.cert, max_retries=retry))
        for host in config.trusted_hosts:
            for ending in "/:":
                self._session.mount(f"https://{host}{ending}", Adapter(system_trust=False, max_retries=retry))

    def get(self, url: str, headers: dict[str, str]) -> requests.Response:
        """Start a request with pip's settings. The body is read later."""
        config, parts = self._config, urlsplit(url)
        trusted = {parts.hostname, _host(url)} & set(config.trusted_hosts)
        # Neither the host nor a login: the index may be private.
        _log.debug("GET .../%s %s", parts.path.strip("/").rpartition("/")[2], headers.get("Range", ""))
        # Passed on each call: set on the session, they would lose to requests' own variables.
        return self._session.get(
            url,
            headers=headers,
            auth=self._credentials(url),
            verify=False if trusted else config.cert or True,
            cert=config.client_cert,
            proxies={"http": config.proxy, "https": config.proxy} if config.proxy else None,
            timeout=(min(config.timeout, _CONNECT_SECONDS), config.timeout),
            stream=True,
        )

    def _credentials(self, url: str) -> tuple[str, str] | None:
        """An index's login serves files on that same host, and goes to no other."""
        for source in (*self._config.indexes, *self._config.find_links):
            parts = urlsplit(source)
            if parts.username and (parts.scheme, _host(source)) == (urlsplit(url).scheme, _host(url)):
                return unquote(parts.username), unquote(parts.password or "")
        return None

    def find_wheel(self, project: str, version: Version, accepts: Callable[[str], bool] = bool) -> Wheel:
        """Return the wheel of a release from the first index that has one. Raises UnavailableError if none has."""
        problems: list[str] = []
        for wheel in self._files(project, problems):
            if _is(wheel, project, version) and accepts(wheel.filename):
                return wheel
        if problems:
            raise UnavailableError(problems[0])
        if not self._config.indexes:
            raise UnavailableError("pip is set to use no index, and its find-links have no such wheel")
        raise UnavailableError("the package index has no wheel of that release that fits")

    def wheels(self, project: str) -> tuple[dict[Version, Wheel], str | None]:
        """Return the wheel that `find_wheel` would take for each version, and why some may be missing."""
        return self._by_version(project, _version_of)

    def sdists(self, project: str) -> tuple[dict[Version, Wheel], str | None]:
        """Return the source distribution of each version, and why some may be missing."""
        return self._by_version(project, _version_of_sdist)

    def _by_version(
        self, project: str, version_of: Callable[[Wheel, str], Version | None]
    ) -> tuple[dict[Version, Wheel], str | None]:
        found: dict[Version, Wheel] = {}
        problems = [] if self._config.indexes else ["pip is set to use no index"]
        for wheel in self._files(project, problems):
            if version := version_of(wheel, project):
                found.setdefault(Version(version.public), wheel)
        return found, problems[0] if problems else None

    def _files(self, project: str, problems: list[str]) -> Iterator[Wheel]:
        """Yield a project's files, the preferred first. A page that cannot be read adds to `problems`."""
        pages = [*self._config.find_links, *(f"{index.rstrip('/')}/{project}/" for index in self._config.indexes)]
        for page in pages:
            try:
                yield from sorted(self._listed(page, project), key=_preference)
            except (OSError, ValueError) as error:
                problems.append(f"the package index could not be read ({describe_failure(error)})")

    def _listed(self, page: str, project: str) -> Iterator[Wheel]:
        local = local_path(page)
        if local is None:
            with self.get(page, {"Accept": ACCEPT_JSON_PREFERRED}) as response:
                if response.status_code == requests.codes.not_found:
                    return
                response.raise_for_status()
                listing = _listing_in(response, project, is_of_project=page not in self._config.find_links)
                self.page_bytes += response.raw.tell()
        else:
            files = [*local.glob("*.whl"), *local.glob("*.tar.gz")]
            yield from (Wheel(file.name, file.resolve().as_uri()) for file in files)
            html = local / "index.html" if local.is_dir() else local
            if not html.is_file():
                return
            listing = ProjectPage.from_html(project, html.read_bytes(), html.resolve().as_uri())
        for file in listing.packages:
            # A remote page must not point us at this machine's files.
            if local is not None or local_path(file.url) is None:
                yield Wheel(file.filename, file.url, file.digests.get("sha256"), file.upload_time)


def _listing_in(response: requests.Response, project: str, *, is_of_project: bool) -> ProjectPage:
    """Raises ValueError for an answer that is no listing, which must not pass for one with no wheels."""
    no_listing = "its answer is no list of packages; a proxy may be in the way"
    body = response.content  # so that a failure of the transfer keeps its own cause
    try:
        listing = ProjectPage.from_response(response, project)
    except UnsupportedRepoVersionError as error:
        raise ValueError("it has a newer version of the index API than diagtools knows") from error
    except ValueError as error:
        raise ValueError(no_listing) from error
    # Even an empty listing names its project.
    if is_of_project and project.partition("-")[0].encode() not in body.lower():
        raise ValueError(no_listing)
    return listing


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _preference(wheel: Wheel) -> tuple[bool, bool, str]:
    # The Python files are the same on every platform; a steady choice keeps runs comparable.
    return "+" in wheel.filename, "x86_64" not in wheel.filename, wheel.filename


def _version_of(wheel: Wheel, project: str) -> Version | None:
    try:
        name, version, _, _ = parse_wheel_filename(wheel.filename)
    except InvalidWheelFilename:
        return None
    return version if name == project else None


def _version_of_sdist(sdist: Wheel, project: str) -> Version | None:
    try:
        name, version = parse_sdist_filename(sdist.filename)
    except InvalidSdistFilename:
        return None
    return version if name == project and sdist.filename.endswith(".tar.gz") else None


def _is(wheel: Wheel, project: str, version: Version) -> bool:
    listed = _version_of(wheel, project)
    return listed is not None and version in (listed, Version(listed.public))
