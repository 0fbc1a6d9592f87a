"""What diagtools must know of an engine. Children import the records too, so they use the standard library only."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Project:
    """A package whose releases may be fetched and run."""

    name: str  # as it is imported; for an engine, also the `engine` of a report
    package: str  # as pip installs it
    title: str
    oldest_swept: str  # no reproducer was written for an older release


@dataclass(frozen=True, kw_only=True)
class Engine(Project):
    """A project whose bug reports we triage. Its frames are the ones that matter in a traceback."""

    oldest_in_tables: str
    repository: str  # on GitHub
    source_folder: str = ""  # where the package lies in that repository
    requirements_file: str = "requirements.txt"  # of a CUDA install
    version_file: str | None = None  # if the repository states its version
    built_paths: tuple[str, ...] = ()  # what its wheel has and its repository lacks; each is the start of a path


@dataclass(frozen=True, kw_only=True)
class Server(Engine):
    """An engine that users launch, unlike a library of kernels."""

    oldest_with_defaults: str  # the table of defaults starts here
    oldest_replayed: str
    launch_pattern: str  # of the words that start it in a shell
    launch_words: tuple[str, ...]  # plain text, by which a launch is found in a large log
    image: str  # its official container image
    usual_port: int
    compiled_modules: tuple[str, ...]  # these, and not its Python code, break with another torch or CUDA
    link_marks: tuple[str, ...]  # a URL that holds one of these is about this engine
    install_extra: str = ""  # where older releases keep the requirements of a CUDA install
