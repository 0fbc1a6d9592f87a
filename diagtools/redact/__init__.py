"""Secrets and personal details to stable aliases."""

from diagtools.redact.redactor import Redactor

__all__ = ["Redactor"]
