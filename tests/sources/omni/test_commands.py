"""The connector behind `haulage ingest` and `haulage impact`, with the embedded catalog."""

import json
import subprocess
import sys

from tests.sources.omni.organization import tile
from tests.sources.omni.server import API_KEY

RECIPE = """
source:
  type: omni
  config:
    base_url: "{base_url}"
    api_key: "${{OMNI_API_KEY}}"
    connection_to_platform:
      "{connection}": "snowflake"
    stateful_ingestion:
      enabled: true
      remove_stale_metadata: true
sink:
"""


def haulage(*arguments):
    done = subprocess.run([sys.executable, "-m", "haulage", *arguments, "--json"], capture_output=True, check=True)
    return json.loads(done.stdout)


def test_a_join_key_leads_to_the_tiles_that_join_on_it(organization, model, server, tmp_path, monkeypatch):
    tiles = [
        tile("Joins", "orders", ["orders.count", "users.name"]),
        tile("Does not", "orders", ["orders.revenue", "products.brand"]),
        tile("Through a query view", "People & Places", ["user_facts.lifetime_value"]),
        tile("Nor this", "People & Places", ["users.name"]),
    ]
    organization.add_document("Revenue", model, tiles)
    (tmp_path / "omni.yml").write_text(RECIPE.format(base_url=server.base_url, connection=model.connection_id))
    monkeypatch.setenv("OMNI_API_KEY", API_KEY)
    haulage("ingest", "-c", "omni.yml")
    impact = haulage("impact", "shop.public.orders.user_id")
    assert {each["name"] for each in impact["tiles"]} == {"Joins", "Through a query view"}
    assert [each["urn"] for each in impact["owners"]] == ["urn:li:corpuser:finance@example.com"]
    assert impact["possibly"] == []
