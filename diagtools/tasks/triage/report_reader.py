"""A reader that knows what the parsers and the rules look for in a large log."""

from __future__ import annotations

from diagtools.analysis.matching.catalogue import all_signatures
from diagtools.engines.registry import SERVERS
from diagtools.facts.redact import live_secrets
from diagtools.ingest.parse import platforms
from diagtools.ingest.parse.log import collective_progress, live_stacks, log_facts, root_error, tracebacks
from diagtools.ingest.read.excerpt import Words
from diagtools.ingest.read.report_files import Reader

_DUMPS_AND_COMMANDS = (
    *("PyTorch version", "CUDA available: ", "==== FlashInfer", "=== Version Info", "CPU Affinity", "NVIDIA-SMI"),
    *(words for server in SERVERS.values() for words in server.launch_words),
    "docker run",
)


def reader() -> Reader:
    """Return a reader for the parts of one report."""
    return Reader(_words)


def _words() -> Words:

    return Words(
        errors=tracebacks.WORDS,
        lines=(*live_secrets.WORDS, *(word for signature in all_signatures() for word in signature.words)),
        blocks=_DUMPS_AND_COMMANDS,
        start_up=(*log_facts.WORDS, *platforms.WORDS),
        came_up=root_error.CAME_UP,
        of_each_rank=collective_progress.WORDS,
        stacks=live_stacks.WORDS,
    )
