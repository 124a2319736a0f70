"""A run's events and result as progress bars, a summary, the six logs and a record for the catalog."""
