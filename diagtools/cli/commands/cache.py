"""`diagtools cache`"""

from __future__ import annotations

import argparse
import json

from diagtools.upstream.cache import cache_folder
from diagtools.upstream.cache_usage import INDEXES, OWN_FOLDERS, CachedFolder, cached_folders, empty_cache
from diagtools.util.text import listing, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools cache`."""
    parser.add_argument("--empty", action="store_true", help="remove what diagtools can fetch again; the indexes stay")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    """List the cache's folders with their sizes, after emptying it if asked to."""
    removed, freed = empty_cache() if arguments.empty else ([], 0)
    folders = cached_folders()
    total = sum(folder.size for folder in folders)
    if arguments.json:
        listed = [{"name": f.name, "bytes": f.size, "ours": f.is_ours, "parts": f.parts} for f in folders]
        document = {"kind": "cache", "format": 1, "location": str(cache_folder()), "bytes": total, "folders": listed}
        print(json.dumps({**document, "removed": removed, "freed_bytes": freed} if arguments.empty else document))
    elif arguments.empty:
        done = f"Freed {_size(freed)}: removed {listing(removed)} from" if removed else "There is nothing to remove in"
        print(f"{done} {cache_folder()}")
        if any(folder.name == INDEXES for folder in folders):
            print(f"Kept the indexes, which take long to make. To remove them, delete {cache_folder() / INDEXES}")
        if others := [printable(folder.name) for folder in folders if folder.name != INDEXES]:
            print(f"Left alone, since diagtools did not make it: {listing(others)}")
    elif folders:
        print(*(line for folder in folders for line in _lines(folder)), sep="\n")
        print(f"{_size(total):>9}  in {cache_folder()}")
    else:
        print(f"The cache is empty: {cache_folder()}")
    return 0


def _lines(folder: CachedFolder) -> list[str]:
    about = OWN_FOLDERS[folder.name] if folder.is_ours else "not made by diagtools, so --empty leaves it"
    if folder.name == INDEXES:
        about = "the indexes of history and their clones, which --empty leaves"
    parts = [f"{_size(size):>9}    {printable(name)}" for name, size in folder.parts.items()]
    return [f"{_size(folder.size):>9}  {printable(folder.name):9} {about}", *parts]


def _size(size: int) -> str:
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
