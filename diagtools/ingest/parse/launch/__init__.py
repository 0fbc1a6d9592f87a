"""The one reader of launches, for a report and for `check` alike. Nothing is run.

Text becomes `statements`, the `shell` follows them, `starts` finds the engine, and `arguments` reads its flags.
"""
