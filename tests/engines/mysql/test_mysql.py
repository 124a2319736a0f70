import pytest

import haulage
from haulage.engines.mysql import swapping
from tests.conformance.case import TEXTS, quoted
from tests.engines.mysql import harness
from tests.harness import copy, job, self_signed


@pytest.fixture
def pair(new_database):
    return new_database("mysql"), new_database("mysql")


def test_rows_above_the_packet_size_among_others(pair, new_database):
    source, target = pair[0], new_database("duckdb")
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v longtext); INSERT INTO t SELECT seq, repeat('x', if(seq = 300, "
        "17000000, seq)) FROM seq_1_to_600"
    )
    assert haulage.run(job(source, target), verify=True).ok
    assert target.query("SELECT id, length(v) FROM t") == [(i, 17_000_000 if i == 300 else i) for i in range(1, 601)]


def test_a_failed_table_does_not_cost_the_snapshot(pair, new_database):
    source, target = pair[0], new_database("duckdb")
    source.execute("""CREATE TABLE a AS SELECT CAST('0000-00-00' AS date) AS day, repeat('x', 1000) AS v FROM seq_1_to_9000;
        CREATE TABLE b AS SELECT 1 AS v""")
    result = haulage.run(job(source, target, Workers=1))
    assert ([table.ok for table in result.tables], result.warnings, target.rows("b")) == ([False, True], [], [(1,)])


def test_a_value_that_the_server_would_change_fails(new_database):
    source, target = new_database("sqlite"), new_database("mysql")
    source.execute("CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('日本')")
    target.execute("CREATE TABLE t (v text CHARACTER SET latin1)")
    assert "would change or skip a value" in haulage.run(job(source, target, ExistingTables="Append")).errors[0]
    assert target.rows("t") == []


def test_text_keys_stay_distinct_and_wide_tables_fit(new_database):
    source, target = new_database("sqlite"), new_database("mysql")
    wide = ", ".join(f"c{number} VARCHAR({50 if number % 20 else 9000})" for number in range(200))
    source.execute(
        f"CREATE TABLE t (k TEXT PRIMARY KEY, {wide}); CREATE INDEX i ON t (c0); INSERT INTO t (k) VALUES "
        f"('a'), ('A'), ('a '), ('á')"
    )
    assert haulage.run(job(source, target), verify=True).ok
    assert target.query("SELECT count(DISTINCT k) FROM t") == [(4,)]


def test_a_definition_is_kept_between_two_servers(pair):
    source, target = pair
    source.execute("""CREATE TABLE t (id int unsigned AUTO_INCREMENT PRIMARY KEY COMMENT 'it''s',
        v varchar(300) COLLATE latin1_bin DEFAULT 'a\\b',
        at timestamp(3) NULL DEFAULT current_timestamp(3), j json, g int AS (id2 + 1) STORED, id2 int,
            KEY p (v(10)), FULLTEXT f (v), CONSTRAINT c CHECK (id2 > 0))
        AUTO_INCREMENT = 7 COMMENT 'a table' ROW_FORMAT = DYNAMIC COLLATE utf8mb4_nopad_bin""")
    copy(source, target)
    lines = [
        sorted(line.rstrip(",") for line in database.query("SHOW CREATE TABLE t")[0][1].splitlines())
        for database in pair
    ]
    assert lines[1] == lines[0]


def test_an_interrupted_swap_gets_its_foreign_keys_back(pair, monkeypatch):
    source, target = pair
    source.execute(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a int, FOREIGN KEY (a) REFERENCES a (id)); INSERT INTO a VALUES (1)"
    )
    copy(source, target)

    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(swapping, "_take", interrupted)
        haulage.run(job(source, target, ["a"]), replace=True)
    assert "An interrupted swap was finished." in haulage.run(job(source, target, ["a"]), resume=True).warnings
    parents = "SELECT referenced_table_name FROM information_schema.referential_constraints WHERE constraint_schema = database()"
    assert (target.tables(), target.query(parents)) == ({"a", "b"}, [("a",)])


def test_a_reader_without_the_lock_right_and_a_table_without_snapshots(pair):
    source, target = pair
    user = f"{source.name}_reader"
    source.execute(
        f"CREATE TABLE t (v int) ENGINE = MyISAM; GRANT SELECT ON {source.name}.* TO {user}@'127.0.0.1' IDENTIFIED BY 'reader-pw'"
    )
    source.block["MySQL"] |= {"Username": user, "Password": "reader-pw"}
    assert "not read at one point in time: t can change" in copy(source, target, Workers=2).warnings[0]


def test_tls_and_a_server_that_takes_no_files(new_database):
    source, plain = new_database("sqlite"), new_database("mysql")
    source.execute(
        f"CREATE TABLE t (v TEXT, "
        f"b BLOB); INSERT INTO t VALUES {', '.join(f'({text}, CAST({text} AS BLOB))' for text in quoted(*TEXTS))}, (NULL, NULL)"
    )
    plain.block["MySQL"]["SslMode"] = "required"
    with pytest.raises(haulage.HaulageError, match="SSL"):
        haulage.run(job(source, plain))
    with (
        self_signed() as (certificate, key),
        harness.server((f"--ssl-cert={certificate}", f"--ssl-key={key}", "--local-infile=0")) as server,
    ):
        target = server()
        target.block["MySQL"]["SslMode"] = "VERIFY_IDENTITY"
        with pytest.raises(haulage.HaulageError, match="certificate verify failed"):
            haulage.run(job(source, target))
        target.block["MySQL"]["SslRootCert"] = str(certificate)
        copy(source, target)
        copy(target, back := new_database("sqlite"))
        assert target.rows("t") == back.rows("t") == source.rows("t")
