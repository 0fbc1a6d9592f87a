"""Blocks, and the formats in which they are shown. Nothing here knows a kind of result."""
