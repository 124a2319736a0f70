# Reads the folder that Omni's git integration writes. For Omni's API, give base_url and api_key instead.
source:
  type: omni
  config:
    model_path: omni/shop
    dialect: duckdb
    database: warehouse
