"""Rows of a text file that are not what they seem."""

import re

from raysys.data import cells
from raysys.data.database import Findings, Table, literal, one

TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|totale|sum|summe|somme|gesamt|totaal):?\s*")


def count_open_quotes(table: Table, findings: Findings) -> None:
    """A quote that is never closed takes the next rows into its cell, where they still look like rows."""
    marks = min(max(len(table.headers) - 1, 1), 100)
    line = "|".join(f"(\\n([^\\n{mark}]*[{mark}]){{{marks}}}[^\\n{mark}]*){{2}}" for mark in ",;|\t")
    swallowed = " OR ".join(
        f"CASE WHEN chr(10) IN c{index} THEN regexp_matches(c{index}, {literal(line)}) END"
        for index in range(len(table.headers))
    )
    count, row, _ = table.first(swallowed, "1")
    findings.count(
        "open_quotes",
        count,
        f"{table.source}: a quote in row {row} seems never to close, which hides the rows after it; "
        "close or remove it.",
    )


def drop_total(table: Table, findings: Findings) -> None:
    """A spreadsheet's last row, if it is called a total and holds the sum of a column."""
    last = table.db.execute(f"FROM {table.name} WHERE row = (SELECT count(*) FROM {table.name})").fetchone()
    row, _, *texts = last or (0, False)
    if row < 3 or not TOTAL.fullmatch(next(filter(None, texts), "")):
        return
    for header, text in zip(table.headers, texts, strict=True):
        for mark in ("point", "comma") if text else ():
            number = cells.number(table, header, mark)
            sums = f"sum({number}) FILTER (row < {row}), sum({number}) FILTER (row = {row})"
            parts, total = one(table.db, f"SELECT {sums} FROM {table.name}")
            if parts and total and abs(parts - total) <= 1e-4 * abs(total):
                table.db.execute(f"DELETE FROM {table.name} WHERE row = {row}")
                findings.notes.append(f"Left out the last row of {table.source}, which is a total.")
                return
