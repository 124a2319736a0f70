"""The Omni connector: models, dashboards and their column lineage as DataHub metadata."""
