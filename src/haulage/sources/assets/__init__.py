"""The `assets` source: tables, jobs, dashboards and feature tables declared in a YAML file."""
