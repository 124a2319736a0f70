import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from haulage.catalog.search import MATCH_LIMIT, search
from haulage.catalog.writer import delete_entity, write
from tests.catalog.metadata import dashboard, owned, properties, removed, schema, store, table

ORDERS, LINES, CAFES = table("shop.orders"), table("dbo.InvoiceLine", "mssql"), table("shop.cafés")
BOARD = "urn:li:dashboard:(omni,Orders by day)"


@pytest.fixture(autouse=True)
def filled():
    store(
        properties(CAFES, description="Where orders are placed", customProperties={"branch": "release"}),
        *dashboard("Orders by day", [], "finance"),
        schema(ORDERS, "customer_id"),
        owned(ORDERS, "finance"),
        schema(LINES, "UnitPrice"),
    )


def found(catalog, text, **filters):
    return [entity.urn for entity in search(catalog, text, **filters).entities]


@pytest.mark.parametrize(
    ("text", "urns"),
    [
        ("orders", [ORDERS, BOARD, CAFES]),
        ("SHOP.ORDERS", [ORDERS, CAFES]),
        ("invoice line", [LINES]),
        ("unitprice", [LINES]),
        ("cafes", [CAFES]),
        ("custo", [ORDERS]),
        ("release", [CAFES]),
        (LINES, [LINES]),
        ('orders" OR "invoice', []),
        ("%", []),
    ],
)
def test_names_rank_before_descriptions(catalog, text, urns):
    assert found(catalog, text) == urns


def test_filters_and_counts(catalog):
    finance = "urn:li:corpuser:finance"
    assert found(catalog, "orders", types=["dashboard"]) == [BOARD]
    assert found(catalog, "orders", platforms=["postgres"], owners=[finance]) == [ORDERS]
    assert set(found(catalog, "", platforms=["mssql", "omni"])) == {LINES, BOARD}
    assert search(catalog, "orders").counts == {
        "type": {"dataset": 2, "dashboard": 1},
        "platform": {"postgres": 2, "omni": 1},
        "owner": {finance: 2},
    }


def test_changes_and_deletions_leave_the_index_and_the_totals(catalog):
    write(catalog, [properties(CAFES, description="Coffee"), removed(ORDERS)])
    delete_entity(catalog, BOARD)
    assert found(catalog, "orders") == []
    everything = search(catalog)
    assert everything.counts == {"type": {"dataset": 2}, "platform": {"postgres": 1, "mssql": 1}, "owner": {}}
    assert (everything.total, len(everything.entities)) == (2, 2)


def test_a_common_word_stops_at_the_limit_but_the_exact_name_still_comes_first(catalog):
    write(catalog, [properties(table(f"a.log_{number}")) for number in range(MATCH_LIMIT + 5)])
    write(catalog, [properties(table("warehouse.archive.log"))])
    result = search(catalog, "log")
    assert (result.total, result.complete) == (MATCH_LIMIT, False)
    assert result.entities[0].urn == table("warehouse.archive.log")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(max_size=20))
def test_any_text_is_only_text(catalog, text):
    assert set(found(catalog, text)) <= {ORDERS, LINES, CAFES, BOARD}


def test_the_search_and_get_commands(haulage):
    assert haulage("search", "orders", "--owner", "finance", "--type", "DATASET").out.split()[-1] == ORDERS
    assert haulage("search", "orders", "--json").json["total"] == 3
    assert haulage("search", "zebra").out == "Nothing matches.\n"
    assert list(haulage("get", ORDERS, "--json").json["aspects"]) == ["ownership", "schemaMetadata"]
    store(properties(CAFES, description="\x1b[2J"))
    assert "\x1b" not in haulage("get", CAFES).out
    assert "Where orders" in haulage("get", "cafés", "-a", "datasetProperties", "--version", 1).out
    assert "Did you mean ownership?" in haulage("get", ORDERS, "-a", "owners").err
    assert haulage("get", table("absent")).status == 2
