import haulage
from tests.harness import copy, job


def test_json_is_verified_by_value_and_never_rounded(new_database):
    source, target = new_database("postgres"), new_database("mysql9")
    source.execute(
        """CREATE TABLE t (v json); INSERT INTO t VALUES ('{"b": 1.50, "a": [18446744073709551615, "0.12345678901234567891"]}')"""
    )
    assert haulage.run(job(source, target), verify=True).ok
    source.execute("INSERT INTO t VALUES ('[0.12345678901234567891]')")
    assert "would round a number" in haulage.run(job(source, target), replace=True).errors[0]


def test_defaults_checks_and_formulas_are_read(new_database):
    source = new_database("mysql9")
    source.execute("""CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, a varchar(9) DEFAULT 'it''s' CHECK (a
        IN ('it''s', 'b')), b text DEFAULT ('x'),
        n decimal(4,2) DEFAULT 1.5, at datetime DEFAULT CURRENT_TIMESTAMP,
            twice decimal(6,2) AS (n * 2) STORED) AUTO_INCREMENT = 7""")
    for target in map(new_database, ("postgres", "mysql", "mysql9")):
        notes = copy(source, target).tables[0].notes
        target.execute("INSERT INTO t (n) VALUES (DEFAULT)")
        assert target.query("SELECT id, a, b, twice, at IS NOT NULL FROM t") == [(7, "it's", "x", 3, True)]
        assert all("collation" in note for note in notes), notes
