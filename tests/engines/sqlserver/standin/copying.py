"""Synapse's COPY INTO. It reads Azurite on loopback over HTTP, where the real one reads Azure over HTTPS."""

import gzip
import io
import re
from urllib.parse import urlsplit

from tests.engines.sqlserver.standin.syntax import keyword, plain, split
from tests.engines.sqlserver.standin.values import SqlError

_FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')
_OPTIONS = {
    "FILE_TYPE",
    "COMPRESSION",
    "CREDENTIAL",
    "FIELDTERMINATOR",
    "FIELDQUOTE",
    "ROWTERMINATOR",
    "FIRSTROW",
    "ENCODING",
}


def rows_in(urls, clause):
    options = {keyword(name): value for name, _, value in split(clause)}
    if unknown := options.keys() - _OPTIONS:
        raise SqlError(102, f"Incorrect syntax near '{min(unknown)}'.")
    identity, secret = (plain(value) for _, _, value in split(options.pop("CREDENTIAL")))
    options = {name: plain(value).upper() for name, value in options.items()}
    for url in map(urlsplit, urls):
        if url.hostname != "127.0.0.1" or re.search(r"/[_.]", url.path):
            raise SqlError(105208, f"COPY statement failed: no file was found at {url.path}.")
        content = _download(url, identity, secret)
        yield from _parquet(content) if options["FILE_TYPE"] == "PARQUET" else _csv(content, options)


def _download(url, identity, secret):
    from azure.core.exceptions import AzureError
    from azure.storage.blob import BlobClient

    key = {"account_name": url.path.split("/")[1], "account_key": secret}
    credential = {"Storage Account Key": key, "Shared Access Signature": secret}[identity]
    try:
        return BlobClient.from_blob_url(url.geturl(), credential).download_blob().readall()
    except AzureError as error:
        raise SqlError(105208, f"COPY statement failed: {error.reason}") from error


def _parquet(content):
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = []
    for column in pq.read_table(io.BytesIO(content)).columns:
        if getattr(column.type, "unit", "") in ("us", "ns") or pa.types.is_unsigned_integer(column.type):
            raise SqlError(106000, f"The Parquet type {column.type} is not supported.")
        is_text = pa.types.is_decimal(column.type) or pa.types.is_temporal(column.type)
        columns.append((column.cast(pa.string()) if is_text else column).to_pylist())
    return zip(*columns, strict=True)


def _csv(content, options):
    if options.get("COMPRESSION", "GZIP") != "GZIP" or options.get("ROWTERMINATOR") != "0X0A":
        raise SqlError(106000, "The file cannot be read with these options.")
    rows, row = [], []
    for quoted, bare, end in _FIELD.findall(
        (gzip.decompress(content) if "COMPRESSION" in options else content).decode()
    ):
        row.append(quoted.replace('""', '"') or bare or None)  # even a quoted empty field is NULL
        if end == "\n":
            rows.append(row)
            row = []
    return rows[int(options.get("FIRSTROW", 1)) - 1 :]
