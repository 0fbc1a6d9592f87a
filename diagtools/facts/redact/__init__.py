"""Secrets and personal details to stable aliases."""

from diagtools.facts.redact.redactor import Redactor

__all__ = ["Redactor"]
