"""The FlashInfer that each vLLM release requires, from its wheel's metadata."""

from __future__ import annotations

from packaging.version import Version

from diagtools.engines.versions import release_of

# Up to 0.11.0 FlashInfer was an optional extra, so those releases imply nothing.
_RELEASES_BY_PIN = {
    "0.5.2": "0.11.1 0.11.2",
    "0.5.3": "0.12.0 0.13.0 0.14.0 0.14.1",
    "0.6.1": "0.15.0 0.15.1",
    "0.6.3": "0.16.0",
    "0.6.4": "0.17.0 0.17.1",
    "0.6.6": "0.18.0 0.18.1 0.19.0 0.19.1",
    "0.6.8.post1": "0.20.0 0.20.1 0.20.2 0.21.0",
    "0.6.11.post2": "0.22.0 0.22.1",
    "0.6.12": "0.23.0 0.24.0",
    "0.6.13": "0.25.0 0.25.1",
    "0.6.14": "0.26.0",
    "0.6.16.post3": "0.27.0 0.27.1 0.28.0",
    "0.6.18": "0.29.0",
    "0.6.18.post1": "0.30.0",
    "0.7.0.post1": "0.31.0 0.32.0",
    "0.7.2.post1": "0.33.0",
    "0.7.3": "0.34.0",
    "0.7.6.post1": "0.35.0",
}


_PINS = {Version(release): pin for pin, releases in _RELEASES_BY_PIN.items() for release in releases.split()}
# Every release whose code the decisions were read from.
CHECKED_RELEASES = (Version("0.10.1.1"), Version("0.10.2"), Version("0.11.0"), *_PINS)


def pinned_flashinfer(vllm: str | None, *, or_nearest: bool = False) -> str | None:
    """`or_nearest` lets a release that is not listed take the pin of the one before it."""
    release = release_of(vllm)
    if release and or_nearest:
        release = max((listed for listed in _PINS if listed <= release), default=None)
    return _PINS.get(release) if release else None
