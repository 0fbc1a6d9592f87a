"""Time `diagtools redact` on large logs against sed with one pattern, and take its peak memory."""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
from pathlib import Path

from benchmarks import corpus
from benchmarks.timing import medians
from benchmarks.triage import peak_megabytes

SED = "sed, IPv4 addresses only, server, 200 MB"
TIMES_SED = 8


def write_tokens(path: Path, megabytes: int) -> None:
    """Write the worst case for redaction: a log with another secret on every line."""
    draw = random.Random(0)
    with path.open("w") as log:
        while log.tell() < megabytes * 1e6:
            lines = (f"{corpus.healthy_line(draw)[:-1]} Bearer tok{draw.getrandbits(128):x}\n" for _ in range(1000))
            log.write("".join(lines))


def main() -> int:
    """Print the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as temporary:
        folder, commands = Path(temporary), {}
        for kind, write in (("server", corpus.write_log), ("tokens", write_tokens)):
            for size in (20, 200):
                name = f"{kind}, {size} MB"
                write(folder / name, size)
                commands[name] = [
                    sys.executable,
                    "-m",
                    "diagtools",
                    "redact",
                    str(folder / name),
                    "-o",
                    f"{folder}/out",
                ]

        def check(name: str, output: str) -> None:
            clean = b"" if name == SED else (folder / "out").read_bytes()
            if b"Bearer tok" in clean or b" 10.0." in clean:
                raise SystemExit(f"{name}: something was left in, so the time would mean nothing")

        sed = ["sed", "-nE", rf"s/([0-9]+\.){{3}}[0-9]+/<address>/g; w {folder}/out", str(folder / "server, 200 MB")]
        times = medians({SED: sed, **commands}, rounds, check, peer=SED, warm_up=False)
        peaks = {name: peak_megabytes(command) for name, command in commands.items() if "200" in name}
    growth = [times[f"{kind}, 200 MB"] / times[f"{kind}, 20 MB"] for kind in ("server", "tokens")]
    print("Peak memory:", "; ".join(f"{name}: {peak:.0f} MB" for name, peak in peaks.items()), "(target: under 300)")
    print(f"Ten times the log takes {growth[0]:.1f} and {growth[1]:.1f} times as long (target: 12 at most)")
    ratios = [times[f"{kind}, 200 MB"] / times[SED] for kind in ("server", "tokens")]
    print(f"They take {ratios[0]:.1f} and {ratios[1]:.1f} times as long as sed (target for the first: {TIMES_SED})")
    return int(max(peaks.values()) >= 300 or max(growth) > 12 or ratios[0] >= TIMES_SED)


if __name__ == "__main__":
    sys.exit(main())
