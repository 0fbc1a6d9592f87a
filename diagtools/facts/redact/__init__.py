"""Replace secrets and personal details with stable aliases."""

from diagtools.facts.redact.redactor import Redactor

__all__ = ["Redactor"]
