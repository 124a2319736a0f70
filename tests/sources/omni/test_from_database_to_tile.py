"""One PostgreSQL column, through a renaming copy and the Omni test server, to the tiles that use it."""

import json

import haulage
from tests.harness import job
from tests.sources.omni import shop
from tests.sources.omni.organization import tile
from tests.sources.omni.test_commands import haulage as command


def test_a_column_leads_to_exactly_the_tiles_that_use_it(new_database, organization, server, tmp_path):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("""CREATE TABLE purchases(id int PRIMARY KEY, amount int, status text, user_id int);
        INSERT INTO purchases VALUES (1, 250, 'open', 7)""")
    renaming = job(source, target, TableNameMapping="purchases=orders", ColumnNameMapping="amount=price_cents")
    assert haulage.run(renaming).ok

    warehouse = target.query("SELECT current_database()")[0][0]
    connection = organization.add_connection(dialect="postgres", database=warehouse)
    model = organization.add_model("shop", shop.FILES, connection, shop.TYPES)
    using = [
        tile("Sums it", "orders", ["orders.revenue"]),
        tile("Filters on it", "orders", ["orders.count"], filters=["orders.price"]),
        tile("Through a query view", "People & Places", ["user_facts.lifetime_value"]),
    ]
    organization.add_document("Revenue", model, [*using, tile("Only counts", "orders", ["orders.count"])])
    organization.add_document(
        "Operations", model, [tile("By status", "orders", ["orders.status"])], owner="o@example.com"
    )
    (tmp_path / "omni.yml").write_text(json.dumps({"source": {"type": "omni", "config": server.config()}}))
    command("ingest", "-c", "omni.yml")

    impact = command("impact", "purchases.amount")
    assert {each["name"] for each in impact["tiles"]} == {each["name"] for each in using}
    assert [each["name"] for each in impact["dashboards"]] == ["Revenue"]
    assert [each["urn"] for each in impact["owners"]] == ["urn:li:corpuser:finance@example.com"]
    assert impact["possibly"] == []

    renaming["Options"]["ColumnNameMapping"] = "amount=cents"
    (line,) = haulage.run(renaming, replace=True, dry_run=True).impact
    assert "Tiles: Filters on it, Sums it, Through a query view. Dashboards: Revenue." in line
