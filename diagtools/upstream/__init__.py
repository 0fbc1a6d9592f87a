"""Released upstream sources: fetch, cache and load.

Reproducer children import `build` and `observation` on interpreters that have only torch, so this
file imports nothing.
"""
