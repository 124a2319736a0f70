"""Move a database, prove that the copy is right, and see which dashboards depend on each column."""
