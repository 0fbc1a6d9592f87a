"""Released upstream sources: fetch, cache and load.

Reproducer children import `files` and `sandbox` on interpreters that have only torch, so this
file imports nothing.
"""
