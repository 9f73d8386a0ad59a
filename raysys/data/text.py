"""Text files: their encoding, their dialect and where their header is."""

import math
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

import duckdb
from charset_normalizer import from_bytes

from raysys.data import limits
from raysys.data.database import Database, Findings, counted, literal, one
from raysys.data.sources import unused_path
from raysys.errors import InputError

# Left to choose among all code pages, the detector takes MovieLens's Latin-1 for Central European.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
BLOCK_BYTES = 1 << 18
SNIFFED_LINES = 2000
HEAD_ROWS = 200
LENIENT = "strict_mode = false"
MARKS = (",", ";", "|", "\t", "::")
FENCE = "```[a-z]*"
"""Markdown has such a line above and below a table."""
CONTINUATION = re.compile(rb"[\x80-\xbf]*")
NUMBER = re.compile(r"\s*[-+]?[0-9][0-9.,]*\s*")


@dataclass(frozen=True)
class Dialect:
    """What is known about a text file beforehand. The rest is detected."""

    names: tuple[str, ...] = ()
    names_flag: str = "--names"
    encoding: str | None = None
    separator: str | None = None
    quote: str = '"'
    escape: str | None = None
    verbatim: bool = False
    """Keep a row of empty cells that lies between other rows, and refuse quotes that would alter a cell."""


def telling_bytes(path: Path) -> bytes:
    """The first run of whole lines that is not ASCII: the only kind that says anything about the encoding."""
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES) + file.readline(limits.LINE):
            # JSON may be all one line, which must not be cut inside a character.
            if not block.endswith(b"\n"):
                block += file.read(len(CONTINUATION.findall(file.peek(3)[:3])[0]))
            if not block.isascii():
                # A line of UTF-16 ends one byte after its line feed.
                return block + file.read(len(block) % 2 if b"\0" in block else 0)
    return b""


def as_utf8(path: Path, source: str, encoding: str | None, scratch: Path, findings: Findings) -> Path:
    if encoding is None:
        matches = from_bytes(telling_bytes(path), cp_isolation=ENCODINGS, threshold=math.inf)
        # By its own ranking, the detector can prefer a misreading to valid UTF-8.
        encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default="utf_8")
        if encoding == "utf_8":
            return path
        if not encoding.startswith("utf"):
            findings.notes.append(
                f"{source} was read as {encoding}; if its letters look wrong, use --set data.encoding=NAME."
            )
    target = unused_path(scratch)
    try:
        with (
            path.open(encoding=encoding, newline="") as old,
            target.open("w", encoding="utf-8", newline="") as new,
        ):
            shutil.copyfileobj(old, new)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{source} cannot be read as {encoding}: {error}. "
            "Name the right one with --set data.encoding=NAME."
        ) from error
    return target


def sniff(db: Database, lines: list[str], scratch: Path) -> Dialect:
    text = "".join(lines)
    # The sniffer tries only separators of one character.
    if all("::" in line for line in lines if line.strip()):
        return Dialect(separator="::", quote="")
    sample = unused_path(scratch)
    sample.write_text(text, encoding="utf-8")
    separator, quote, escape = one(
        db,
        f"""SELECT Delimiter, Quote, Escape FROM sniff_csv({literal(str(sample))}, header = false, skip = 0,
            comment = '', ignore_errors = true, all_varchar = true)""",
    )
    # Lines without any quote do not show that the rest has none.
    quoted = quote == '"' or '"' not in text or lines[0].startswith('"')
    mark = re.escape(separator)
    quoted = quoted or bool(re.search(f'(?m)(^|{mark})"[^"\n]*{mark}[^"\n]*"({mark}|$)', text))
    return Dialect(separator=separator, quote='"' if quoted else "", escape=escape)


def table_start(lines: list[str]) -> int:
    """The first line that has a separator in common with the lines below it, as a title has not."""
    used = [at for at, line in enumerate(lines) if line.strip() and not line.startswith("# ")]
    for number, at in enumerate(used):
        if any(all(mark in lines[below] for below in used[number : number + 4]) for mark in MARKS):
            return at
    return 0


def first_lines(path: Path, source: str) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        lines, size = list[str](), 0
        while len(lines) < SNIFFED_LINES and size <= limits.LINE and (line := text.readline(limits.LINE + 1)):
            lines.append(line)
            size += len(line)
    if max(map(len, lines), default=0) > limits.LINE:
        raise InputError(
            f"{source} has a line of more than {limits.LINE:,} characters. Check that it is a table."
        )
    return lines


def delimited(
    db: Database, path: Path, source: str, dialect: Dialect, scratch: Path, findings: Findings
) -> tuple[list[str], str]:
    """The headers of a UTF-8 file, and a query for `ragged` and the cells of the rows below them."""
    lines = first_lines(path, source)
    # The sniffer trusts the first line, so titles and comments are kept from it.
    lines = lines[table_start(lines) :]
    limits.require_columns(1 + max(map("".join(lines[:1]).count, MARKS)), source)
    known = dialect if dialect.separator else sniff(db, lines, scratch)
    separator, quote = known.separator or ",", known.quote
    escape = "\\" if known.escape == "\\" else quote
    width = max([1, len(dialect.names), *(line.count(separator) + 1 for line in lines[:20])])
    width = min(width, limits.COLUMNS)
    # One spare column catches the rows that have too many cells.
    cells = [f"c{index}" for index in range(width + 1)]
    findings.separator, findings.quoted = separator, bool(quote)
    file = f"""
        read_csv(
            {literal(str(path))}, auto_detect = false, header = false, delim = {literal(separator)},
            quote = {literal(quote)}, escape = {literal(escape)},
            null_padding = true, {LENIENT}, parallel = false,
            columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}}
        )
    """
    used = f"{filled(cells)} AND NOT (c1 IS NULL AND regexp_full_match(coalesce(c0, ''), '{FENCE}'))"
    rows = f"FROM {file} WHERE {used}"
    head = db.execute(f"{rows} LIMIT {HEAD_ROWS}").fetchall()
    headers, skipped = find_header(head, source, dialect)
    kept, spare = cells[: len(headers)], cells[len(headers) :]
    if dialect.verbatim:
        require_exact_quotes(db, file, source)
        if skipped > 1:
            findings.notes.append(f"Left out {counted(skipped - 1, 'line')} above the header of {source}.")
        rows = f"""FROM (SELECT *, row_number() OVER () AS line, {used} AS used FROM {file})
            QUALIFY sum(used::INT) OVER (ORDER BY line) > {skipped}
                AND line <= max(line) FILTER (used) OVER () AND (used OR c0 IS NULL)
            ORDER BY line"""
        skipped = 0
    return headers, f"SELECT {filled(spare)} AS ragged, {', '.join(kept)} {rows} OFFSET {skipped}"


def require_exact_quotes(db: Database, file: str, source: str) -> None:
    """Read leniently, `"Weird Al" Yankovic` would lose its quotes. Mixed line ends, say, do no harm."""
    try:
        db.execute(f"SELECT count(*) FROM {file.replace(LENIENT, 'strict_mode = true')}")
    except duckdb.InvalidInputException as error:
        if found := re.search(r"(?s)Line: (\d+).*unterminated quote", str(error)):
            raise InputError(
                f"{source}, line {found[1]} has a stray quote or backslash in a quoted cell. "
                "Quote the whole cell, and double the quotes within it."
            ) from None


def filled(cells: list[str]) -> str:
    return "(" + " OR ".join(f"({cell} IS NOT NULL AND trim({cell}) != '')" for cell in cells) + ")"


def find_header(head: list[tuple[str | None, ...]], source: str, dialect: Dialect) -> tuple[list[str], int]:
    """The headers, and how many rows precede the data. A title is a row narrower than the usual one."""
    if not head:
        raise InputError(f"{source} is empty. It needs a header and rows.")
    widths = [max((at for at, cell in enumerate(row, 1) if cell and cell.strip()), default=0) for row in head]
    usual = mode([width for width in widths if width > 1] or widths)
    if dialect.names:
        if not usual <= len(dialect.names) < len(head[0]) or len(dialect.names) > max(widths) + 1:
            raise InputError(
                f"{source} has {usual} columns, but {dialect.names_flag} gives {len(dialect.names)} names. "
                "Give one name for each column."
            )
        repeated = [(cell or "").strip() for cell in head[0][: len(dialect.names)]] == list(dialect.names)
        return list(dialect.names), int(repeated)
    single = widths[0] == 1 and widths.count(1) > len(widths) / 2
    at = 0 if single else next(at for at, width in enumerate(widths) if width >= usual)
    if at and 1 < widths[at - 1] == usual - 1 and any(NUMBER.fullmatch(cell or "") for cell in head[at]):
        raise InputError(
            f"{source} has {usual} columns, but its header names {usual - 1}. Give each column a name."
        )
    return [cell or "" for cell in head[at][: widths[at]]], at + 1
