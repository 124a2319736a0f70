import re
from contextlib import nullcontext

from tests.engines.parquet.harness import Folder

_FIELD = re.compile(r'(?:"((?:[^"]|"")*+)"|([^,\n]*))([,\n])')


def parse_csv(text):
    """Python's own reader cannot tell NULL from the empty string."""
    rows, row = [], []
    for field in _FIELD.finditer(text):
        row.append(field[2] or None if field[1] is None else field[1].replace('""', '"'))
        if field[3] == "\n":
            rows.append(tuple(row))
            row = []
    return rows


class Csv(Folder):
    engine = "csv"
    block_name = "CSV"

    def rows(self, table):
        return [row for path in self.files(table) for row in parse_csv(path.read_bytes().decode())[1:]]


def server():
    return nullcontext(Csv)
