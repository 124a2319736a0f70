"""Copies with dlt at its best settings. Runs in the peers' own environment: SOURCE TARGET LOADER_FILE_FORMAT."""

import os
import sys
import tempfile

os.environ |= {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
    "DATA_WRITER__FILE_MAX_ITEMS": "500000",
    "EXTRACT__NEXT_ITEM_MODE": "fifo",
}

import dlt

source, target, file_format = sys.argv[1:]
if source.startswith("parquet:"):
    import pyarrow.parquet as pq

    file = pq.ParquetFile(f"{source.removeprefix('parquet:')}/lineitem.parquet")
    data = dlt.resource(file.iter_batches(200_000), name="lineitem")
else:
    from dlt.sources.sql_database import sql_database

    url = source.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg:")
    data = sql_database(
        url, backend="connectorx", chunk_size=200_000, backend_kwargs={"conn": source, "return_type": "arrow_stream"}
    )
is_lake = target.startswith("parquet:")
destination = (
    dlt.destinations.filesystem(target.removeprefix("parquet:"))
    if is_lake
    else dlt.destinations.postgres(target, create_indexes=False)
)
with tempfile.TemporaryDirectory() as folder:
    dlt.pipeline("benchmark", folder, destination=destination, dataset_name="public").run(
        data, loader_file_format=file_format
    )
