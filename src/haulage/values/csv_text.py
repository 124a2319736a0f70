"""Record batches as CSV in which NULL and the empty string stay apart."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import csv

from haulage.values.formatting import to_text


def csv_bytes(arrays: Sequence[pa.Array], *, delimiter: str = ",", null: str = "") -> pa.Buffer:
    """One line per row, with no header. All text is quoted, and NULL is not."""
    columns = [array if _is_written_exactly(array.type) else to_text(array) for array in arrays]
    sink = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=False, delimiter=delimiter, null_string=null, batch_size=4096)
    csv.write_csv(pa.record_batch(columns, [str(position) for position in range(len(columns))]), sink, options)
    return sink.getvalue()


def _is_written_exactly(arrow: pa.DataType) -> bool:
    if pa.types.is_decimal(arrow):
        return bool(arrow.scale <= 6)
    return bool(pa.types.is_integer(arrow) or pa.types.is_floating(arrow) or pa.types.is_boolean(arrow))


def text_fields(names: Sequence[str]) -> csv.ConvertOptions:
    """Reads every field as text: an empty one is NULL unless it is quoted."""
    return csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
