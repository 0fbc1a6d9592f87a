"""Write the tables in `diagtools/engines/tables` again, from the wheels on the package index."""

from __future__ import annotations

import json
from pathlib import Path

from packaging.version import Version

from diagtools.engines.decision_table import OLDEST
from diagtools.engines.engine import Engine, Server
from diagtools.engines.flag_aliases import COMPLETE_FROM
from diagtools.engines.registry import ENGINES
from diagtools.engines.release_tables import table_path
from diagtools.engines.vllm import VLLM
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.release_files import Sources
from scripts.probe_decisions import probe_releases, table_text
from scripts.read_choices import read_choices
from scripts.read_defaults import read_defaults
from scripts.read_requirements import read_requirements

Table = dict[Version, dict[str, str]]
_MOST_BYTES = 10**9


def read_tables(engine: Engine, sources: Sources) -> dict[Path, str]:
    """Return the text of each of an engine's tables. Raises UnavailableError if a release cannot be read."""
    versions, problem = sources.versions(engine.package)
    if problem:
        raise UnavailableError(problem)
    versions = [version for version in versions if version >= Version(engine.oldest_in_tables)]
    if not isinstance(engine, Server):
        return {table_path(engine.package, "releases"): _releases_text({version: {} for version in versions})}

    def read(version: Version) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
        release = sources.release(engine.package, version)
        if version < Version(engine.oldest_with_defaults):
            return read_requirements(engine, release), {}, {}
        defaults = read_defaults(release)
        if "tensor_parallel_size" not in defaults:
            raise UnavailableError(f"the options of {version} have moved; tell scripts/read_defaults.py where to")
        return (
            read_requirements(engine, release),
            defaults,
            read_choices(release) if version >= COMPLETE_FROM[engine.name] else {},
        )

    rows = dict(zip(versions, sources.map(read, versions), strict=True))
    tables = {
        table_path(engine.package, "releases"): _releases_text({version: row[0] for version, row in rows.items()}),
        table_path(engine.package, "defaults"): _defaults_text({v: row[1] for v, row in rows.items() if row[1]}),
        table_path(engine.package, "choices"): _defaults_text({v: row[2] for v, row in rows.items() if row[2]}),
    }
    if engine is VLLM:
        traced = [version for version in versions if version >= OLDEST]
        tables[table_path(engine.package, "decisions")] = table_text(probe_releases(traced))
    return tables


def _releases_text(table: Table) -> str:
    lines = ",\n".join(f'"{version}": {json.dumps(row)}' for version, row in table.items())
    return f"{{\n{lines}\n}}\n"


def _defaults_text(table: Table) -> str:
    """Each name has a flat list of pairs: a release's position, and the default from there on (null: no such name)."""
    rows = []
    for name in sorted(set().union(*table.values())):
        steps: list[int | str | None] = []
        previous = None
        for position, defaults in enumerate(table.values()):
            if defaults.get(name) != previous:
                previous = defaults.get(name)
                steps += [position, previous]
        rows.append(f"{json.dumps(name)}:{json.dumps(steps, separators=(',', ':'))}")
    releases, lines = json.dumps(" ".join(map(str, table))), ",\n".join(rows)
    return f'{{"releases":{releases},\n"defaults":{{\n{lines}\n}}}}\n'


def main() -> None:
    """Read every engine first, so that a failure leaves all the tables as they were."""
    tables: dict[Path, str] = {}
    with Sources(budget=_MOST_BYTES) as sources:
        for engine in ENGINES:
            try:
                tables |= read_tables(engine, sources)
            except UnavailableError as lack:
                raise SystemExit(f"No table was written. {engine.title}: {lack}.") from lack
    for path, text in tables.items():
        is_same = path.exists() and path.read_text(encoding="utf-8") == text
        path.write_text(text, encoding="utf-8")
        print(f"{path.name}: {'unchanged' if is_same else 'updated'}")


if __name__ == "__main__":
    main()
