"""The child side: `run_probe.py PROBE SECONDS [ARGUMENT...]`. Each answer is a line, sent as soon as it is known.

This file, `packages.py` and `imports.py` run on the inspected interpreter, which may be as old as Python 3.8.
The lines are Python literals, since importing json or typing would double a child's start-up.
"""

from __future__ import annotations

import faulthandler
import importlib.machinery
import os
import sys
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class Reply:
    """A probe's channel to the parent."""

    def __init__(self) -> None:
        self._stream = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # what a library prints must not reach the answers

    def tell(self, key: str, value: object, reason: str | None = None) -> None:
        """Send one answer, or the reason why there is none."""
        self._stream.write(f"\n{[key, value, reason]!a}\n".encode())  # one write, which threads cannot split
        self._stream.flush()

    def ask(self, key: str, question: Callable[[], Any]) -> Any:
        """Send the answer, or why there is none."""
        try:
            value = question()
        except Exception as error:
            self.tell(key, None, self.explain(error))
            return None
        self.tell(key, value)
        return value

    @staticmethod
    def explain(error: BaseException) -> str:
        """Return an exception in one line."""
        return str(error) if type(error).__name__.startswith("NVMLError") else f"{type(error).__name__}: {error}"


def main(name: str, seconds: str, *arguments: str) -> None:
    """Run the probe of this name, say that it is done, and exit at once."""
    faulthandler.dump_traceback_later(float(seconds) + 5, exit=True)  # ends a hung probe even if the parent is gone
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_HERE)]
    reply = Reply()
    # Named __main__, so that Ray sends a probe's functions by value to nodes that lack this file.
    module = types.ModuleType("__main__")
    module.__file__ = os.path.join(_HERE, name + ".py")
    code = importlib.machinery.SourceFileLoader(name, module.__file__).get_code(name)
    assert code
    exec(code, vars(module))
    try:
        module.probe(reply, *arguments)
        reply.tell("done", True)
    except BaseException as error:
        reply.tell("done", False, reply.explain(error))
    os._exit(0)  # a driver's or torch's own clean-up is slow, and can hang


if __name__ == "__main__":
    main(*sys.argv[1:])
