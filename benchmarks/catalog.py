"""Measures the embedded catalog: import beside DataHub Lite, and queries at two sizes. From the repository's root:

    python -m benchmarks.catalog

Both imports read the same file, and include closing the store. Exits with 1 if a target is missed or a result is wrong.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import haulage.sources  # noqa: F401 (before the SDK, whose telemetry it switches off)

# isort: split
import ijson
import orjson
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.lite.sqlite_lite import SqliteLite

from haulage.catalog import open_catalog
from haulage.catalog.files import import_file
from haulage.catalog.impact import find_impact
from haulage.catalog.lineage import Node, neighbourhood, trace
from haulage.catalog.names import resolve
from haulage.catalog.proposals import Proposal
from haulage.catalog.search import MATCH_LIMIT, search
from haulage.catalog.writer import write
from tests.catalog.metadata import STAMP, derived, properties, schema, table

COLUMNS = [f"column_{number}" for number in range(20)]
CHAIN = 10  # each table is made from the one before it, in chains of this length
IMPORT_TARGET, GROWTH_TARGET = 5, 2


def urn_of(number):
    return table(f"warehouse.area_{number % 50}.table_{number}")


def proposals(tables, columns):
    """Four for each table: schema, column lineage, status and properties."""
    for number in range(tables):
        urn = urn_of(number)
        upstream = urn_of(number - 1) if number % CHAIN else table(f"raw.feed_{number}", "s3")
        lineage = derived(urn, upstream, **{name: [(upstream, name)] for name in columns})
        lineage.value["upstreams"][0]["auditStamp"] = STAMP
        yield schema(urn, *columns)
        yield lineage
        yield Proposal(urn, "status", {"removed": False})
        yield properties(urn, name=f"table_{number}", description=f"Nightly figures, lot x{number // CHAIN}x")


def write_file(path, tables):
    with path.open("wb") as file:
        for place, proposal in enumerate(proposals(tables, COLUMNS)):
            mcp = {"entityType": "dataset", "entityUrn": proposal.urn, "changeType": "UPSERT"}
            mcp |= {"aspectName": proposal.aspect, "aspect": {"json": proposal.value}}
            file.write((b",\n" if place else b"[") + orjson.dumps(mcp))
        file.write(b"]")


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def require(condition, what):
    if not condition:
        sys.exit(f"Wrong result: {what}")


def compare_imports(folder, mcps):
    tables, file = mcps // 4, folder / "mcps.json"
    write_file(file, tables)
    lite_config = {"file": str(folder / "lite.db"), "options": {"journal_mode": "WAL", "synchronous": "NORMAL"}}

    def into_haulage():
        with open_catalog(folder / "imported.sqlite") as catalog:
            import_file(catalog, file)

    parsing = 0

    def into_lite():
        nonlocal parsing
        lite = SqliteLite.create(lite_config)
        with file.open("rb") as content:
            started = time.perf_counter()
            for record in ijson.items(content, "item", use_float=True):
                mcp = MetadataChangeProposalWrapper.from_obj(record)
                parsing += time.perf_counter() - started
                lite.write(mcp)
                started = time.perf_counter()
        lite.close()

    ours, theirs = seconds(into_haulage), seconds(into_lite)
    lite = SqliteLite.create(lite_config | {"read_only": True})
    with open_catalog(folder / "imported.sqlite") as catalog:
        require(sum(1 for _ in catalog.everything()) == 4 * tables, "haulage lacks aspects")
        require(set(lite.list_ids()) == set(catalog.urns("dataset", "postgres")), "the two hold other tables")
    lite.close()
    print(f"Import of {4 * tables:,} MCPs")
    print(f"  haulage       {ours:8.2f} s  {4 * tables / ours:8,.0f} a second")
    print(f"  DataHub Lite  {theirs:8.2f} s  {4 * tables / theirs:8,.0f} a second, {parsing:.2f} s of it parsing")
    print(
        f"  {theirs / ours:.1f}x (target {IMPORT_TARGET}x); {(theirs - parsing) / ours:.1f}x if Lite's parsing is free"
    )
    return theirs / ours >= IMPORT_TARGET


def queries(catalog, tables):
    """Each gives a number, and comes with the number that is right."""
    head = tables // 2 // CHAIN * CHAIN
    start = Node(urn_of(head))
    column = f"table_{head}.{COLUMNS[1]}"
    capped = min(tables, MATCH_LIMIT)
    return {
        "search, one table": (lambda: search(catalog, f"table_{head}").total, 1),
        "search, rare word": (lambda: search(catalog, f"x{head // CHAIN}x").total, CHAIN),
        "search, common word": (lambda: search(catalog, "nightly").total, capped),
        "search, with filter": (lambda: search(catalog, "figures", platforms=["postgres"]).total, capped),
        "search, no text": (lambda: search(catalog).total, tables),
        "lineage, five hops": (lambda: len(trace(catalog, start, max_depth=5).hops), 5),
        "impact of a column": (lambda: len(find_impact(catalog, resolve(catalog, column)).reached()), CHAIN - 1),
        "neighbourhood": (lambda: sum(len(side.hops) for side in neighbourhood(catalog, start)), 4),
    }


def compare_sizes(folder, entities):
    sizes = (entities // 10, entities)
    with open_catalog(folder / "small.sqlite") as small, open_catalog(folder / "large.sqlite") as large:
        for catalog, tables in zip((small, large), sizes, strict=True):
            write(catalog, proposals(tables, COLUMNS[:5]))
        on_small, on_large = queries(small, sizes[0]), queries(large, sizes[1])
        print(f"Queries, median ms at {sizes[0]:,} and {sizes[1]:,} entities (target: at most {GROWTH_TARGET}x)")
        growths = []
        for name in on_small:
            pair = (on_small[name], on_large[name])
            require(all(query() == expected for query, expected in pair), name)
            rounds = [[seconds(query) for query, _ in pair] for _ in range(51)]  # in turns, so noise hits both
            before, after = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
            growths.append(after / before)
            print(f"  {name:<20} {before:8.3f} {after:8.3f}  {after / before:.2f}x")
    return max(growths) <= GROWTH_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mcps", type=int, default=100_000, help="how many to import; 0 skips that part")
    parser.add_argument("--entities", type=int, default=100_000, help="the larger catalog's size; 0 skips that part")
    arguments = parser.parse_args()
    parts = ((compare_imports, arguments.mcps), (compare_sizes, arguments.entities))
    with tempfile.TemporaryDirectory() as folder:
        met = [compare(Path(folder), size) for compare, size in parts if size]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
