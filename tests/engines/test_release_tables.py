"""The generated tables, and what a report is told when it is newer than they are."""

import pytest
from support import NEWEST, dump, printed, triage

from diagtools.engines.release_tables import built_for, last_release_on_cuda, pinned_flashinfer


@pytest.mark.parametrize(
    ("package", "version", "column", "read_by_eye"),
    [
        ("vllm", "0.26.0", "torch", "2.11.0"),
        ("vllm", "0.26.0+cu129", "flashinfer", "0.6.14"),
        ("vllm", "0.11.0", "flashinfer", None),  # only an extra
        ("vllm", "0.22.0", "cutlass_dsl", "==4.5.2"),
        ("vllm", "0.12.0", "cuda_toolkit", "12.9"),
        ("vllm", "0.8.5", "cuda_major", "12"),
        ("sglang", "0.4.6", "torch", "2.6.0"),  # under the extra `srt`
        ("sglang", "0.5.4", "torch", "2.8.0"),  # and not that of the extra `cu130`
        ("sglang", "0.5.11", "cuda_major", "13"),
        ("sglang", "0.5.7", "cuda_major", None),
        ("vllm", "0.12.1", "torch", "2.9.0"),  # not listed, and its neighbours agree
        ("vllm", "0.13.1", "torch", None),  # they do not
        ("vllm", "0.26.1rc1", "torch", None),
        ("vllm", "99.0", "torch", None),
        ("numpy", "2.0", "torch", None),
    ],
)
def test_what_a_release_was_built_for(package, version, column, read_by_eye):
    assert built_for(package, version, column) == read_by_eye


def test_a_later_release_has_a_pin_only_if_the_nearest_will_do():
    assert pinned_flashinfer("99.0") is None
    assert pinned_flashinfer("99.0", or_nearest=True) == built_for("vllm", NEWEST["vllm"], "flashinfer")
    assert last_release_on_cuda("vllm", 12) == "0.19.1"


@pytest.mark.parametrize("package", NEWEST)
def test_a_report_of_a_newer_release_says_so(package):
    assert triage(f"{package}=={NEWEST[package]}+cu130\n")["warnings"] == []
    (warning,) = triage(f"{package}==99.0.0\n")["warnings"]
    assert f"`99.0.0` is newer than {NEWEST[package]}" in warning


def test_a_dev_build_is_newer_only_if_its_number_is():
    assert "is newer than" in printed(dump("99.0.0rc1.dev5+g1234567"))
    assert "is newer than" not in printed(dump("0.1.dev1+g1234567"))
