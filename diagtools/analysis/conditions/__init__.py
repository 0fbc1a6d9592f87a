"""Conditions and advice that several rules share."""
