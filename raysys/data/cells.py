"""SQL that turns a column's cells into text, ids, numbers or lists. A cell that cannot be read is null."""

from raysys.data.database import Table, one
from raysys.errors import InputError

NUMERIC_TYPES = ("INT", "FLOAT", "DOUBLE", "DECIMAL")
PADDING = "' \t\n\r\N{NO-BREAK SPACE}'"
MISSING = "('na', 'n/a', '#n/a', 'nan', 'null', 'none', '\\n', '?', '-')"
PLAIN_NAME = "[0-9A-Za-z_-]+"
"""An id of this form is read as it stands."""
GROUPING = "[ ''\\x{a0}\\x{202f}]"
SIGN = "(\\p{Sc}|%)"
"""Of a currency, or per cent."""


def is_list(stored: str) -> bool:
    return stored.endswith("]")


def is_numeric(stored: str) -> bool:
    return stored.partition("(")[0].removesuffix("EGER").endswith(NUMERIC_TYPES) and not is_list(stored)


def text(table: Table, header: str) -> str:
    cell = table.cell(header)
    if table.type(header) in {"FLOAT", "DOUBLE"}:
        # A data frame marks an empty cell with NaN.
        return f"CASE WHEN NOT isnan({cell}) THEN {cell}::VARCHAR END"
    if is_numeric(table.type(header)):
        return f"{cell}::VARCHAR"
    return f"nullif(trim({cell}::VARCHAR, {PADDING}), '')"


def present(table: Table, header: str) -> str:
    """Whether a cell that should hold a number or a time holds anything."""
    return f"coalesce(lower({text(table, header)}) NOT IN {MISSING}, false)"


def name(table: Table, header: str) -> str:
    """An id or category: its text, less the `.0` that spreadsheets and data frames add to whole numbers."""
    cell, value = table.cell(header), text(table, header)
    if table.type(header) in {"FLOAT", "DOUBLE"}:
        whole = f"CASE WHEN {cell} = trunc({cell}) THEN try_cast({cell} AS HUGEINT)::VARCHAR END"
        return f"coalesce({whole}, {value})"
    if table.type(header).endswith(("INT", "INTEGER")):
        return value
    # Most ids hold no mark or padding, and one match is far quicker than trimming and replacing.
    return f"""CASE WHEN regexp_full_match({cell}::VARCHAR, '{PLAIN_NAME}') THEN {cell}::VARCHAR
        ELSE regexp_replace({value}, '^(0|-?[1-9][0-9]*)(\\.0+|,00?)$', '\\1') END"""


def atoms(table: Table, header: str) -> str:
    """A list, or text split at `|`, else at `;`, else at `,`. A list printed as text loses its brackets."""
    if is_list(table.type(header)):
        pieces = f"{table.cell(header)}::VARCHAR[]"
    else:
        value = name(table, header)
        pieces = f"""list_transform([{value}], lambda v: coalesce(
            CASE WHEN v LIKE '[%]' THEN try_cast(v AS VARCHAR[]) END,
            string_split(v, CASE WHEN '|' IN v THEN '|' WHEN ';' IN v THEN ';' ELSE ',' END)))[1]"""
    pieces = f"list_transform({pieces}, lambda a: trim(a, {PADDING}))"
    return f"nullif(list_filter({pieces}, lambda a: a != ''), [])"


def unsigned(table: Table, header: str) -> str:
    """An amount's text without its `SIGN`."""
    return f"regexp_replace({text(table, header)}, '^([-+]?){SIGN}{GROUPING}?|{GROUPING}?{SIGN}$', '\\1')"


def number(table: Table, header: str, decimal: str = "auto", remedy: str = "") -> str:
    """A finite number. True and yes are 1, false and no are 0."""
    cell, stored = table.cell(header), table.type(header)
    if is_numeric(stored) or stored == "BOOLEAN":
        return finite(f"{cell}::DOUBLE")
    value = unsigned(table, header)
    if decimal == "auto":
        decimal = decimal_mark(table, header, remedy)
    mark, group = (",", ".") if decimal == "comma" else (".", ",")
    grouped = (
        f"regexp_full_match({value}, '[-+]?[0-9]{{1,3}}(([{group}]|{GROUPING})[0-9]{{3}})+([{mark}][0-9]*)?')"
    )
    ungrouped = (
        f"CASE WHEN {grouped} THEN regexp_replace({value}, '[{group}]|{GROUPING}', '', 'g') ELSE {value} END"
    )
    readings = [
        f"try_cast(replace({ungrouped}, '{mark}', '.') AS DOUBLE)",
        f"CASE lower({value}) WHEN 'true' THEN 1 WHEN 'yes' THEN 1 WHEN 'false' THEN 0 WHEN 'no' THEN 0 END",
    ]
    if decimal != "comma":
        readings.insert(0, f"try_cast({cell}::VARCHAR AS DOUBLE)")
    # DuckDB would read 1_2 as 12.
    return f"CASE WHEN '_' NOT IN {cell}::VARCHAR THEN {finite(f'coalesce({", ".join(readings)})')} END"


def finite(value: str) -> str:
    return f"nullif(nullif(nullif({value}, 'nan'::DOUBLE), 'inf'::DOUBLE), '-inf'::DOUBLE)"


def decimal_mark(table: Table, header: str, remedy: str) -> str:
    """The mark that a column's own cells prove. 1,234 proves nothing."""
    cell, value = f"{table.cell(header)}::VARCHAR", unsigned(table, header)
    open_form = f"regexp_full_match({value}, '[-+]?[1-9][0-9]{{0,2}},[0-9]{{3}}')"
    comma_form = f"regexp_full_match({value}, '[-+]?([0-9.]|{GROUPING})*,[0-9]+([eE][-+]?[0-9]+)?')"
    commas, undecided, example = one(
        table.db,
        f"""SELECT count(*) FILTER ({comma_form}), count(*) FILTER ({open_form}),
            min({value}) FILTER ({open_form})
        FROM {table.name} WHERE ',' IN {cell}""",
    )
    if commas > undecided:
        return "comma"
    point_form = (
        f"regexp_full_match({value}, '[-+]?[0-9,]*(\\.([0-9]{{1,2}}|[0-9]{{4,}})|,[0-9]{{3}}[,.][0-9]+)')"
    )
    # Those who write these signs first write a decimal point.
    if undecided and not table.first(f"{point_form} OR regexp_matches({cell}, '[$£¥₹][0-9]')", "1")[0]:
        raise InputError(
            f"{table.source}, column {header}: the comma in {example} may mark decimals or thousands. "
            + (remedy or "Decide with --set data.decimal=comma or --set data.decimal=point.")
        )
    return "point"
