"""The two ways into a landing table: files and COPY INTO, or INSERT statements."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from haulage.engines.files import Compression, StorageFormat
from haulage.engines.files.azure import AzureStore
from haulage.engines.files.formats import Format
from haulage.engines.files.staging import Staging
from haulage.engines.interface import Load
from haulage.engines.sqlserver.landing import Landing, Route
from haulage.engines.sqlserver.session import SqlServerSession
from haulage.engines.synapse import SynapseSettings
from haulage.engines.synapse.dialect import SYNAPSE
from haulage.schema import TableName
from haulage.values.formatting import concatenate, to_text

_FILES_PER_COPY = 100
_ROWS_PER_INSERT = 250
_CSV_OPTIONS = "FIELDTERMINATOR = ',', FIELDQUOTE = '\"', ROWTERMINATOR = '0x0A', FIRSTROW = 2, ENCODING = 'UTF8'"


def _text(value: str) -> str:
    return SYNAPSE.literal(value).removeprefix("N")


def _folder(table: TableName) -> str:
    """COPY INTO passes over names that start with an underscore."""
    return table.name.lstrip("_")


class StagedFiles:
    def __init__(self, settings: SynapseSettings) -> None:
        folder = settings.container_directory.strip().replace("\\", "/").strip("/")
        self.store = AzureStore(settings.connection_string, settings.container, folder)
        self._is_csv = settings.storage_format is StorageFormat.CSV
        self._compression = settings.storage_compression or (Compression.NONE if self._is_csv else Compression.SNAPPY)
        self.route = Route.TEXT if self._is_csv else Route.PARQUET

    def _format(self) -> Format:
        if self._is_csv:
            from haulage.engines.files.csv_files import Csv

            return Csv(self._compression, ",", "utf-8")
        from haulage.engines.files.parquet import Parquet

        return Parquet(self._compression)

    def statement(self, table: TableName, paths: Sequence[str], *, with_secret: bool = False) -> str:
        key, signature = self.store.credential
        identity = "Storage Account Key" if key else "Shared Access Signature"
        options = [
            f"FILE_TYPE = 'CSV', {_CSV_OPTIONS}" if self._is_csv else "FILE_TYPE = 'PARQUET'",
            *[f"COMPRESSION = '{self._compression.title()}'"] * (self._compression is not Compression.NONE),
            f"CREDENTIAL = (IDENTITY = '{identity}', SECRET = {_text(key or signature if with_secret else '***')})",
        ]
        urls = ", ".join(_text(self.store.url(path)) for path in paths)
        return f"COPY INTO {SYNAPSE.qualified(table)} FROM {urls} WITH ({', '.join(options)})"

    def load(
        self,
        session: SqlServerSession,
        load: Load,
        table: TableName,
        landing: Landing,
        batches: Iterator[pa.RecordBatch],
    ) -> None:
        staging = Staging(self.store, self._format(), load)
        staging.folder = _folder(table)
        try:
            paths = [path for path, _ in staging.write_parts(batches, landing.columns)]
            for start in range(0, len(paths), _FILES_PER_COPY):
                some = paths[start : start + _FILES_PER_COPY]
                session.send(self.statement(table, some, with_secret=True), self.statement(table, some))
        finally:
            self.store.delete(staging.folder)

    def clear(self, stagings: Sequence[TableName]) -> None:
        """Removes the files that any killed run left for these tables."""
        stems = tuple(f"{'_'.join(_folder(name).split('_')[:2])}_" for name in stagings)
        for name in self.store.top_names("haulage_"):
            if name.startswith(stems):
                self.store.delete(name)


def insert_rows(session: SqlServerSession, table: TableName, batches: Iterator[pa.RecordBatch]) -> None:
    """Synapse takes neither the driver's bulk copy nor several rows in VALUES."""
    start = f"INSERT INTO {SYNAPSE.qualified(table)} "
    for batch in batches:
        selects = concatenate("SELECT ", pc.binary_join_element_wise(*map(_literals, batch.columns), ", "))
        for first in range(0, len(selects), _ROWS_PER_INSERT):
            rows = selects[first : first + _ROWS_PER_INSERT].to_pylist()
            session.send(start + " UNION ALL ".join(rows), f"-- {start}with {len(rows)} rows")


def _literals(array: pa.Array) -> pa.Array:
    """As `SYNAPSE.literal` spells them."""
    text = pc.replace_substring(to_text(array), "'", "''")
    text = pc.replace_substring_regex(text, r"\\(\r?\n)", r"\\\\\1\1")
    return concatenate("N'", text, "'").fill_null("CONVERT(nvarchar(1), NULL)")
