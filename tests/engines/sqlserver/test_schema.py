import datetime

import mssql_python
import pytest

import haulage
from haulage.engines.interface import Selection
from haulage.engines.sqlserver import SqlServerSettings
from haulage.schema import TableName
from tests.conformance import test_schema as conformance
from tests.harness import copy, job


@pytest.fixture
def shop(new_database):
    database = new_database("postgres")
    database.execute(conformance.SHOP)
    return database


@pytest.fixture
def server(new_database):
    return new_database("sqlserver")


def opened(database):
    return SqlServerSettings.model_validate(database.settings).engine().source()


def refuses(database, sql):
    with pytest.raises(mssql_python.Error, match=r"(?i)constraint|duplicate|null"):
        database.execute(sql)


@pytest.mark.parametrize("twice", [False, True])
def test_the_target_behaves_like_the_source(shop, server, new_database, twice):
    if twice:
        copy(shop, shop := new_database("sqlserver"))
    copy(shop, server)
    copy(shop, server, ExistingTables="Replace")
    server.execute("INSERT INTO customer (email) VALUES ('b')")
    [(*values, joined)] = server.query("SELECT id, tier, is_active, credit, joined FROM customer WHERE email = 'b'")
    assert (values, type(joined)) == ([100, "it's", True, 1.5], datetime.datetime)
    assert server.query("SELECT doubled FROM sale") == [(42,)]
    for columns, given in (
        ("email", "'a'"),
        ("email", "NULL"),
        ("email, credit", "'c', -1"),
        ("email, tier", "'c', 'tin'"),
    ):
        refuses(server, f"INSERT INTO customer ({columns}) VALUES ({given})")
    refuses(server, "INSERT INTO sale (id, customer_id) VALUES (2, 999)")
    names = {name for (name,) in server.query("SELECT name FROM sys.objects")}
    assert {"customer_pkey", "customer_tier_check", "sale_customer_id_fkey"} <= names


@pytest.fixture
def target(server):
    return server


test_an_identity_moves_on_in_every_mode = conformance.test_an_identity_moves_on_in_every_mode


def test_orphans_arrive_and_are_listed(shop, server):
    result = haulage.run(job(shop, server, [{"Name": "customer", "Where": "id > 1"}, "sale"]))
    assert "1 row with no parent in" in result.errors[0]
    assert len(server.rows("sale")) == 1


def test_views_grants_and_outside_keys_survive_a_replacement(shop, server):
    copy(shop, server)
    server.execute(
        "CREATE VIEW emails AS SELECT email FROM customer",
        "CREATE USER analyst WITHOUT LOGIN",
        "GRANT SELECT ON customer TO analyst WITH GRANT OPTION",
        "DENY SELECT ON customer (credit) TO analyst",
    )
    shop.execute("UPDATE customer SET email = 'new'; ALTER TABLE customer ADD more int")
    copy(shop, server, ["customer"], ExistingTables="Replace")
    assert server.query("SELECT * FROM emails") == [("new",)]
    grants = server.query("SELECT state FROM sys.database_permissions WHERE major_id = OBJECT_ID('customer')")
    assert sorted(grants) == [("D",), ("W",)]
    refuses(server, "INSERT INTO sale (id, customer_id) VALUES (2, 999)")
    with pytest.raises(haulage.UsageError, match=r"View dbo\.emails"):
        haulage.run(job(shop, server, ColumnNameMapping="email=mail"), replace=True)


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TRIGGER watch ON sale AFTER INSERT AS SELECT 1",
        "CREATE VIEW watch WITH SCHEMABINDING AS SELECT id FROM dbo.sale",
    ],
)
def test_what_a_replacement_would_lose_is_refused(shop, server, sql):
    copy(shop, server)
    server.execute(sql)
    with pytest.raises(haulage.UsageError, match=r"dbo\.watch"):
        haulage.run(job(shop, server), replace=True)


@pytest.mark.parametrize(
    "options", [{"ExistingTables": "Replace"}, {"ExistingTables": "Truncate"}, {"DataCopyingMode": "Sync"}]
)
def test_a_run_cannot_orphan_or_cascade_into_rows_outside_the_job(shop, server, options):
    shop.execute(
        "ALTER TABLE sale DROP CONSTRAINT sale_customer_id_fkey, ADD FOREIGN KEY (customer_id) REFERENCES "
        "customer ON DELETE CASCADE"
    )
    copy(shop, server)
    shop.execute("DELETE FROM customer")
    assert "would break foreign key" in haulage.run(job(shop, server, ["customer"], **options)).errors[0]
    assert {name: len(server.rows(name)) for name in server.tables()} == {"customer": 1, "sale": 1}


def test_what_the_server_cannot_have_is_adapted_and_told(new_database, server):
    source = new_database("postgres")
    source.execute("""
        CREATE TABLE t (code text PRIMARY KEY, above text REFERENCES t ON DELETE CASCADE, nick varchar(5) UNIQUE, body text,
            seen timestamptz DEFAULT now());
        CREATE INDEX by_body ON t (body); COMMENT ON COLUMN t.nick IS E'it''s \\\\\\n short';
        INSERT INTO t (code) VALUES ('a'), ('b')""")
    notes = " ".join(copy(source, server).tables[0].notes)
    for told in (
        "code is nvarchar(450)",
        "by_body is not carried",
        "leaves out rows with NULL",
        "t_above_fkey is not carried",
    ):
        assert told in notes
    with opened(server) as reader:
        [table] = reader.describe([TableName("dbo", "t")])
    assert table.column("nick").comment == "it's \\\n short"
    assert table.column("seen").default.lower() == "(sysdatetimeoffset())"


def test_a_default_of_the_current_time_stays_a_function(server, new_database):
    server.execute("CREATE TABLE t (id int, seen datetimeoffset DEFAULT sysdatetimeoffset())")
    copy(server, target := new_database("postgres"))
    assert target.query("INSERT INTO t (id) VALUES (1) RETURNING seen = now()") == [(True,)]


def test_a_query_a_view_and_a_bad_filter(server, new_database):
    server.execute(
        "CREATE TABLE t (id int, v money)",
        "INSERT INTO t VALUES (1, 0.6116), (2, 2)",
        "CREATE VIEW w AS SELECT v FROM t",
    )
    copy(
        server, target := new_database("postgres"), ["w", {"Name": "q", "Query": "SELECT v FROM t WHERE id = 1 -- one"}]
    )
    assert ([str(value) for (value,) in target.rows("q")], len(target.rows("w"))) == (["0.6116"], 2)
    with pytest.raises(haulage.UsageError, match="nothing"):
        haulage.run(job(server, target, [{"Name": "t", "Where": "nothing = 1"}]))


def test_slices_are_even_on_a_text_key(server, new_database):
    rows = ", ".join(f"(N'k''{number}')" for number in range(600))
    server.execute("CREATE TABLE t (k nvarchar(9) PRIMARY KEY)", f"INSERT INTO t VALUES {rows}")
    [table] = copy(server, target := new_database("sqlite"), TableSlices=3).tables
    assert (table.slices, sorted(target.rows("t"))) == (3, sorted(server.rows("t")))


@pytest.mark.parametrize("readers", [1, 2])
def test_readers_see_one_point_in_time_where_the_database_allows(server, readers):
    server.execute("CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)")
    with opened(server) as source:
        tables = source.describe([TableName("dbo", "t")])
        assert "ALLOW_SNAPSHOT_ISOLATION is off" in source.begin_snapshot(tables, readers).caveat
        server.execute("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON")
        snapshot = source.begin_snapshot(tables, readers)
        server.execute("INSERT INTO t VALUES (2)")
        assert [sum(map(len, reader.read(Selection(tables[0])))) for reader in snapshot.readers] == [1] * readers


def test_a_failed_append_does_not_hinder_other_tables(server, new_database):
    source = new_database("sqlite")
    source.execute(
        "CREATE TABLE a (id INTEGER PRIMARY KEY AUTOINCREMENT); CREATE TABLE b (id INTEGER PRIMARY KEY "
        "AUTOINCREMENT); INSERT INTO a VALUES (1)"
    )
    copy(source, server)
    source.execute("INSERT INTO b VALUES (1)")
    result = haulage.run(job(source, server, ExistingTables="Append"))
    assert {table.target: table.ok for table in result.tables} == {"dbo.a": False, "dbo.b": True}
    assert server.rows("a") == server.rows("b") == [(1,)]


def test_a_disabled_key_that_points_at_a_replaced_table_stays_disabled(server, new_database):
    source = new_database("sqlite")
    source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    copy(source, server)
    server.execute(
        "CREATE TABLE mine (t_id bigint)",
        "ALTER TABLE mine ADD CONSTRAINT resting FOREIGN KEY (t_id) REFERENCES t (id)",
        "ALTER TABLE mine NOCHECK CONSTRAINT resting",
        "INSERT INTO mine VALUES (9)",
    )
    copy(source, server, ExistingTables="Replace")
    sql = "SELECT name, is_disabled FROM sys.foreign_keys WHERE referenced_object_id = OBJECT_ID('t')"
    assert server.query(sql) == [("resting", True)]
