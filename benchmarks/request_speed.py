"""Time a script that only imports the engine, and a request to a server that is up, against torch's collect_env."""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.replay import DIAGTOOLS, RELEASES, check, replay_command
from benchmarks.timing import PEER, PEER_COMMAND, medians

SCRIPT_TARGET, REQUEST_TARGET, TOKENS = 2, 0.5, 100


def script_command(folder: Path, release: str) -> list[str]:
    """Return the command that runs a script of one import."""
    engine = release.partition("==")[0]
    (folder / f"{engine}.txt").write_text("A report.", encoding="utf-8")
    (folder / f"import_{engine}.py").write_text(f"import {engine}", encoding="utf-8")
    flags = ["--release", release, "--script", str(folder / f"import_{engine}.py"), "--json"]
    return [*DIAGTOOLS, "replay", str(folder / f"{engine}.txt"), *flags]


@contextlib.contextmanager
def served(folder: Path, release: str) -> Iterator[str]:
    """Yield the address of a simulated server with a dense model of 32 layers."""
    command = [*replay_command(folder, release, "dense"), "--serve", "0", "--time-limit", "120"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        try:
            yield next(line.split("//")[1].strip() for line in server.stderr or () if "is up at" in line)
        finally:
            os.killpg(server.pid, signal.SIGINT)


def seconds_for_a_request(address: str, *, is_streamed: bool) -> float:
    """Return the time up to the answer's last byte. Stops if the answer has another length."""
    body = {"model": "", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": TOKENS, "ignore_eos": True}
    body |= {"stream": True, "stream_options": {"include_usage": True}} if is_streamed else {}
    began = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body), {"Content-Type": "application/json"})
        answer = connection.getresponse().read().decode()
    if f'"completion_tokens":{TOKENS}' not in answer:
        raise SystemExit(f"the answer does not have {TOKENS} tokens:\n{answer[-500:]}")
    return time.perf_counter() - began


def main() -> int:
    """Print the ratios, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, misses = parser.parse_args().rounds, False
    with tempfile.TemporaryDirectory() as scratch:
        commands = {release: script_command(Path(scratch), release) for release in RELEASES}
        times = medians({PEER: PEER_COMMAND, **commands}, rounds, check)
        for release in RELEASES:
            with served(Path(scratch), release) as address:
                whole, streamed = (
                    statistics.median(seconds_for_a_request(address, is_streamed=way) for _ in range(rounds))
                    / times[PEER]
                    for way in (False, True)
                )
            script = times[release] / times[PEER]
            print(f"{release:16} script {script:.2f} times the peer, request {whole:.2f}, streamed {streamed:.2f}")
            misses |= script > SCRIPT_TARGET or max(whole, streamed) > REQUEST_TARGET
    print(f"The targets are {SCRIPT_TARGET} for the script and {REQUEST_TARGET} for a request of {TOKENS} tokens.")
    return int(misses)


if __name__ == "__main__":
    sys.exit(main())
