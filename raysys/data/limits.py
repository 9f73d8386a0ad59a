"""The most that a file may hold. Each is far above what users bring."""

from raysys.errors import InputError

COLUMNS = 2_000
LINE = 2_000_000
"""Characters. It is also DuckDB's limit."""
PACKING = 300
"""How many times its size a gzip file may unpack to. Logs come to about 10."""
# A full sheet of a million rows and twenty columns is about half of this.
WORKBOOK_BYTES = 2 * 2**30


def require_columns(count: int, source: str) -> None:
    if count > COLUMNS:
        raise InputError(f"{source} has {count:,} columns, and the limit is {COLUMNS:,}. Remove some.")
