"""Diagnose one report."""
