"""What earlier runs told, kept by everything that went into them. So a search that was interrupted goes on at once."""

from __future__ import annotations

import functools
import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

from diagtools.tasks.replay.run.observed import Observed
from diagtools.upstream.cache import replay_folder
from diagtools.upstream.small_files import keep, kept
from diagtools.util.locations import PACKAGE_FOLDER


def key_of(inputs: list[Any], models: Path) -> str:
    """Return the name of a run, from its job, the model's files, and the simulation's own code."""
    digest = hashlib.sha256(json.dumps([inputs, simulation_digest()], sort_keys=True).encode())
    for file in sorted(path for path in models.rglob("*") if path.is_file()):
        digest.update(f"{file.relative_to(models)} {file.stat().st_size}".encode())
        with file.open("rb") as opened:
            # Past its header, a checkpoint is a hole of many GB.
            size = 8 + int.from_bytes(opened.read(8), "little") if file.suffix == ".safetensors" else -1
            opened.seek(0)
            digest.update(opened.read(min(size, file.stat().st_size)))
    return digest.hexdigest()[:32]


def earlier_run(key: str) -> Observed | None:
    """Return what a run with these inputs told, if one was kept."""
    stored = kept(replay_folder("runs", key))
    if stored is None:
        return None
    return Observed.from_json(zlib.decompress(stored))


def keep_run(key: str, observed: Observed) -> None:
    """Keep a run that came to an end of its own. One that was cut short or hung may go better on a quieter machine."""
    if not observed.cut_short and "hung" not in observed.main.facts:
        keep(replay_folder("runs", key), zlib.compress(observed.to_json()))


@functools.cache
def simulation_digest() -> str:
    """Return a name for the simulation's own code."""
    files = sorted(Path(PACKAGE_FOLDER, "harness", "simulation").rglob("*.py"))
    reading = [Path(__file__).with_name(name) for name in ("observed.py", "child_run.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in (*files, *reading))).hexdigest()
