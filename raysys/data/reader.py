"""Files of any supported format, loaded into a `Table` with every row in order."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import duckdb
import pyarrow as pa

from raysys.data import limits, workbook
from raysys.data.database import Database, Findings, Table, identifier, literal
from raysys.data.roles import plain
from raysys.data.sources import File
from raysys.data.strays import count_open_quotes, drop_total
from raysys.data.text import Dialect, as_utf8, delimited
from raysys.errors import InputError

type Format = Literal["parquet", "json", "workbook", "text"]


def format_of(path: Path) -> Format:
    with path.open("rb") as file:
        start = file.read(1024)
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith(workbook.SIGNATURES):
        return "workbook"
    letters = start.translate(None, b"\0\xef\xbb\xbf\xfe\xff \t\r\n")
    return "json" if letters.startswith((b'{"', b"[{")) else "text"


@dataclass(frozen=True)
class Reader:
    db: Database
    scratch: Path
    findings: Findings

    def load(self, name: str, files: list[File], source: str, dialect: Dialect) -> Table:
        """Load the parts of one table as the database's table `name`."""
        paths = {file.shown: file.on_disk(self.scratch) for file in files}
        formats = set(map(format_of, paths.values()))
        if len(formats) > 1:
            raise InputError(f"{source} mixes {' and '.join(sorted(formats))} files. Name one file instead.")
        (kind,) = formats
        if kind == "workbook":
            paths = {f.shown: workbook.as_csv(paths[f.shown], f.shown, f.sheet, self.scratch) for f in files}
            kind, dialect = "text", replace(dialect, separator=",", quote='"', escape=None)
        elif kind != "parquet":
            paths = {
                shown: as_utf8(path, shown, dialect.encoding, self.scratch, self.findings)
                for shown, path in paths.items()
            }
        try:
            if kind == "text":
                headers, query = self.text_parts(paths, dialect)
            else:
                headers, query = self.typed_parts(list(paths.values()), kind, source)
            self.db.execute(f"CREATE TABLE {name} AS SELECT row_number() OVER () AS row, * FROM ({query})")
        except duckdb.OutOfMemoryException:
            raise
        except (duckdb.Error, UnicodeError) as error:
            reason = str(error).splitlines()[0]
            for shown, path in paths.items():
                reason = reason.replace(str(path), shown)
            raise InputError(
                f"{source} cannot be read ({reason}). "
                "Mend it, or save it as UTF-8 CSV, Parquet or JSON Lines."
            ) from error
        table = described(self.db, name, source, headers)
        if kind == "text":
            drop_total(table, self.findings)
            count_open_quotes(table, self.findings)
        return table

    def text_parts(self, paths: dict[str, Path], dialect: Dialect) -> tuple[list[str], str]:
        # Writers leave empty parts behind where a partition has no rows.
        paths = {shown: path for shown, path in paths.items() if path.stat().st_size} or paths
        found = {
            shown: delimited(self.db, path, shown, dialect, self.scratch, self.findings)
            for shown, path in paths.items()
        }
        first, (headers, _) = next(iter(found.items()))
        wanted = [plain(header) for header in headers]
        queries = []
        for shown, (own, query) in found.items():
            names = [plain(header) for header in own]
            if sorted(names) != sorted(wanted):
                raise InputError(
                    f"{shown} has other columns than {first}, so they are not parts of one table. "
                    "Name the log's own file, and the other tables with --items and --users."
                )
            order = range(len(names)) if names == wanted else map(names.index, wanted)
            cells = ", ".join(f"c{old} AS c{new}" for new, old in enumerate(order))
            queries.append(f"SELECT ragged, {cells} FROM ({query})")
        return headers, " UNION ALL ".join(queries)

    def typed_parts(self, paths: list[Path], kind: Format, source: str) -> tuple[list[str], str]:
        files = f"[{', '.join(literal(str(path)) for path in paths)}], union_by_name = true"
        # Formats that match nothing keep JSON's dates as text, for the rules that all formats share.
        scan = (
            f"read_parquet({files})"
            if kind == "parquet"
            else f"read_json({files}, sample_size = -1, map_inference_threshold = -1, "
            "field_appearance_threshold = 0, dateformat = 'none %Y', timestampformat = 'none %Y')"
        )
        columns = self.db.execute(f"DESCRIBE FROM {scan}").fetchall()
        limits.require_columns(len(columns), source)
        cells = ", ".join(
            identifier(header) + {"JSON": " ->> '$'", "UUID": "::VARCHAR"}.get(stored, "") + f" AS c{index}"
            for index, (header, stored, *_) in enumerate(columns)
        )
        return [header for header, *_ in columns], f"SELECT false AS ragged, {cells} FROM {scan}"


def described(db: Database, name: str, source: str, headers: list[str]) -> Table:
    return Table(db, name, source, headers, [str(stored) for stored in db.table(name).types[2:]])


def adopt(db: Database, table: pa.Table, source: str) -> Table:
    """An Arrow table as a `Table`, without a copy."""
    rows = table.num_rows
    cells = {f"c{index}": column for index, column in enumerate(table.columns)}
    lead = {"row": pa.arange(1, rows + 1), "ragged": pa.repeat(False, rows)}
    db.register("adopted", pa.table(lead | cells))
    return described(db, "adopted", source, table.column_names)
