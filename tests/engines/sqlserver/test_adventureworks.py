"""Microsoft's AdventureWorks definition, without its rows, views and routines."""

import re
from contextlib import closing

import pytest

import haulage
from tests.harness import ENGINES, copy, job

_WANTED = re.compile(
    r"^(CREATE (SCHEMA|TYPE|TABLE|(UNIQUE |NONCLUSTERED )?INDEX)|ALTER TABLE|EXECUTE "
    r"\[sys\]\.\[sp_addextendedproperty\]) .*?(;\s*$|^GO)",
    re.MULTILINE | re.DOTALL,
)


@pytest.fixture(scope="module")
def adventureworks(samples, servers):
    script = (samples / "adventureworks-sqlserver/instawdb.sql").read_text(encoding="utf-8-sig")
    statements = [match[0].removesuffix("GO") for match in _WANTED.finditer(script)]
    comment = re.compile(r"N'SCHEMA', \S+, N'TABLE', \S+, (NULL|N'COLUMN')")
    statements = [sql for sql in statements if not sql.startswith("EXEC") or comment.search(sql)]
    function = (
        "CREATE FUNCTION dbo.ufnLeadingZeros(@value int) RETURNS varchar(8) WITH SCHEMABINDING AS BEGIN RETURN '' END"
    )
    with closing(servers("sqlserver")()) as database:
        if not database.server.folder:
            pytest.skip("a real server needs the script's XML schemas too")
        database.execute(function, *statements)
        yield database


@pytest.mark.parametrize("engine", ENGINES)
def test_it_plans_for_every_target(adventureworks, new_database, engine):
    target = new_database(engine)
    flat = {"SchemaMapping": "*=", "TableNameMapping": "*={schema}_{table}"} if engine in ("oracle", "teradata") else {}
    result = haulage.run(job(adventureworks, target, **flat), dry_run=True)
    assert result.ok, result.errors
    assert len(result.tables) == 71
    assert "salesorderheader" in (result.logs / "sql.log").read_text().partition("A dry run")[2].lower()


@pytest.mark.parametrize("engine", ["postgres", "mysql", "duckdb"])
def test_its_ddl_executes(adventureworks, new_database, engine):
    copy(adventureworks, target := new_database(engine))
    here = "constraint_schema = database()" if engine == "mysql" else "constraint_schema <> 'pg_catalog'"
    counts = dict(
        target.query(
            f"SELECT constraint_type, count(*) FROM information_schema.table_constraints WHERE {here} GROUP BY 1"
        )
    )
    assert counts["PRIMARY KEY"] == 71
    if engine != "duckdb":  # which has no foreign keys between schemas
        assert counts["FOREIGN KEY"] == adventureworks.query("SELECT count(*) FROM sys.foreign_keys")[0][0] == 90


@pytest.mark.parametrize("engine", ["sqlserver", "synapse"])
def test_its_hardest_tables_are_made_by_the_stand_ins(adventureworks, new_database, engine):
    names = [
        "Person.Person",
        "Person.Address",
        "Production.Document",
        "Sales.Customer",
        "Sales.SalesOrderHeader",
        "dbo.DatabaseLog",
    ]
    result = copy(adventureworks, target := new_database(engine), names)
    assert target.query("SELECT count(*) FROM sys.objects WHERE type = 'U'") == [(len(names),)]
    assert "AccountNumber has its values, but its formula" in " ".join(
        note for table in result.tables for note in table.notes
    )
