"""The torch, CUDA and CuTe DSL that each engine's default wheel was made for. A release not listed is unknown."""

from __future__ import annotations

from packaging.version import Version

from diagtools.engines.versions import release_of

_Spans = tuple[tuple[str, str, str], ...]  # the first release, the last, and what they have

# From `Requires-Dist` in each wheel's METADATA.
_TORCH: dict[str, _Spans] = {
    "vllm": (
        ("0.4.0", "0.4.0.post1", "2.1.2"),
        ("0.4.1", "0.4.1", "2.2.1"),
        ("0.4.2", "0.5.1", "2.3.0"),
        ("0.5.2", "0.5.3.post1", "2.3.1"),
        ("0.5.4", "0.6.3.post1", "2.4.0"),
        ("0.6.4", "0.7.3", "2.5.1"),
        ("0.8.0", "0.8.5.post1", "2.6.0"),
        ("0.9.0", "0.9.2", "2.7.0"),
        ("0.10.0", "0.10.1.1", "2.7.1"),
        ("0.10.2", "0.11.0", "2.8.0"),
        ("0.11.1", "0.13.0", "2.9.0"),
        ("0.14.0", "0.16.0", "2.9.1"),
        ("0.17.0", "0.19.1", "2.10.0"),
        ("0.20.0", "0.26.0", "2.11.0"),
        ("0.27.0", "0.32.0", "2.13.0"),
        ("0.33.0", "0.35.0", "2.14.0"),
    ),
    "sglang": (
        ("0.4.3.post3", "0.4.5.post2", "2.5.1"),
        ("0.4.5.post3", "0.4.6.post5", "2.6.0"),
        ("0.4.7", "0.4.10.post2", "2.7.1"),
        ("0.5.1", "0.5.5.post3", "2.8.0"),
        ("0.5.6", "0.5.10.post1", "2.9.1"),
        ("0.5.11", "0.5.17", "2.11.0"),
        ("0.5.18", "0.5.21", "2.13.0"),
        ("0.5.22", "0.5.23", "2.14.1"),
        ("1.0.1", "1.0.1", "2.15.0"),
    ),
}
_CUTLASS_DSL: dict[str, _Spans] = {
    "vllm": (
        ("0.17.0", "0.19.1", ">=4.4.0.dev1"),
        ("0.20.0", "0.20.2", ">=4.4.2"),
        ("0.21.0", "0.21.0", "==4.4.2"),
        ("0.22.0", "0.25.1", "==4.5.2"),
        ("0.26.0", "0.27.1", "==4.6.0"),
        ("0.28.0", "0.29.0", "==4.6.2"),
        ("0.30.0", "0.31.0", "==4.7.1"),
        ("0.32.0", "0.35.0", "==4.8.0"),
    ),
    "sglang": (
        ("0.5.3", "0.5.7", "==4.2.1"),
        ("0.5.8", "0.5.9", ">=4.3.4"),
        ("0.5.10", "0.5.10.post1", ">=4.4.1"),
        ("0.5.11", "0.5.11", "==4.4.2"),
        ("0.5.12", "0.5.12", "==4.5.0"),
        ("0.5.12.post1", "0.5.12.post1", "==4.5.1"),
        ("0.5.13", "0.5.15.post1", "==4.5.2"),
        ("0.5.16", "0.5.17", "==4.6.0"),
        ("0.5.18", "0.5.21", "==4.6.2"),
        ("0.5.22", "1.0.1", "==4.8.0"),
    ),
}
# vLLM's is the libcudart that its main library links; SGLang's is that of the cuda-python that it requires.
_CUDA_MAJOR: dict[str, _Spans] = {
    "vllm": (("0.4.0", "0.19.1", "12"), ("0.20.0", "0.35.0", "13")),
    "sglang": (("0.5.8", "0.5.10.post1", "12"), ("0.5.11", "1.0.1", "13")),
}
# The default of VLLM_MAIN_CUDA_VERSION.
_VLLM_TOOLKIT: _Spans = (
    ("0.11.0", "0.11.2", "12.8"),
    ("0.12.0", "0.19.1", "12.9"),
    ("0.20.0", "0.34.0", "13.0"),
    ("0.35.0", "0.35.0", "13.2"),
)
# From here on vLLM's main library uses only torch's stable ABI, so a newer torch than the pin may load it.
VLLM_STABLE_ABI = "0.24.0"


def pinned_torch(engine: str, version: str | None) -> str | None:
    return _look_up(_TORCH.get(engine, ()), version)


def required_cutlass_dsl(engine: str, version: str | None) -> str | None:
    """A specifier, such as `==4.5.2`."""
    return _look_up(_CUTLASS_DSL.get(engine, ()), version)


def default_cuda_major(engine: str, version: str | None) -> int | None:
    major = _look_up(_CUDA_MAJOR.get(engine, ()), version)
    return int(major) if major else None


def last_release_on_cuda(engine: str, major: int) -> str | None:
    """The newest whose default wheel is for this CUDA."""
    return next((last for _, last, built_for in _CUDA_MAJOR.get(engine, ()) if built_for == str(major)), None)


def vllm_toolkit(version: str | None) -> str | None:
    return _look_up(_VLLM_TOOLKIT, version)


def _look_up(spans: _Spans, version: str | None) -> str | None:
    release = release_of(version)
    return next((value for first, last, value in spans if release and Version(first) <= release <= Version(last)), None)
