"""The record of FlashInfer."""

from diagtools.engines.engine import Engine

FLASHINFER = Engine(
    name="flashinfer",
    package="flashinfer-python",
    title="FlashInfer",
    # Older releases have no wheel.
    oldest_swept="0.5.0",
    repository="flashinfer-ai/flashinfer",
    version_file="version.txt",
    built_paths=("flashinfer/_build_meta.py", "flashinfer/data/"),
    oldest_in_tables="0.5.0",
)
