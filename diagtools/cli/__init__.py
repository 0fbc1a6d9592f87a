"""The `diagtools` command."""

from diagtools.cli.main import main

__all__ = ["main"]
