"""The process in which a panel's job runs one function. `Job.call` starts it, and reads what it sends."""

from __future__ import annotations

import os
import pickle
import signal
import sys

from diagtools.util.errors import InputError


def main() -> int:
    """Call the function that comes on standard input. Its first argument sends a message to the panel."""

    def send(message: object) -> None:
        pickle.dump(message, to_the_panel)
        to_the_panel.flush()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Cancel cleans up as Ctrl-C does
    to_the_panel = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever is printed must not get between the messages
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        function(send, *arguments)
    except InputError as error:
        print(" ".join(str(error).splitlines()), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
