"""SQL that turns a column's cells into microseconds since 1970. A time without an offset is UTC."""

from raysys.data import cells
from raysys.data.database import Table, literal, one
from raysys.data.roles import matching
from raysys.errors import InputError

LOCAL_DATE = r"^([0-9]{1,2})[./-] ?([0-9]{1,2})[./-] ?([0-9]{4}|[0-9]{2}\b),?"
DATE_FORM = "^[0-9]{1,4}[-./ ][0-9A-Za-z]{1,9}[-./ ,]+[0-9]{1,4}|^[A-Za-z]{3,9},? [0-9]{1,2}[, ].*[0-9]{4}"
ORDERS = ("day-first", "month-first")
YEAR = 31_556_952 * 10**6
SPREADSHEET_1970, SPREADSHEET_1990, SPREADSHEET_2050 = 25_569, 32_874, 54_789
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
SPELLED_DATES = ["%Y-%m-%d", "%Y.%m.%d", "%Y/%m/%d"] + [
    date.replace("%b", month)
    for date in ["%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y"]
    for month in ["%b", "%B"]
]


def microseconds(
    table: Table, header: str, order: str = "auto", unit: str = "epoch", remedy: str = ""
) -> str:
    if day := day_header(table, header):
        table = table.reading(header, f"{cells.text(table, day)} || ' ' || {cells.text(table, header)}")
    cell, stored = table.cell(header), table.type(header)
    if stored.startswith(("TIMESTAMP", "DATE")):
        return in_range(f"epoch_us({cell})")
    value, number = cells.text(table, header), f"try_cast({cell}::VARCHAR AS DOUBLE)"
    words = f"count(v), count(v) FILTER ({iso('v')} IS NULL)"
    if cells.is_numeric(stored):
        number, words = f"{cell}::DOUBLE", "0, 0"
    low, high, worded, unusual = one(
        table.db,
        f"""SELECT min(n), max(n) FILTER (isfinite(n)), {words}
        FROM (SELECT {number} AS n, CASE WHEN n IS NULL THEN {value} END AS v FROM {table.name})""",
    )
    readings = []
    if high is not None:
        if unit == "auto" and SPREADSHEET_1990 <= low <= high < SPREADSHEET_2050:
            raise InputError(
                f"{table.source}, column {header}: times such as {low:g} may be a spreadsheet's days "
                "or seconds. "
                + (remedy or "Decide with --set data.time_unit=days or --set data.time_unit=epoch.")
            )
        for scale, form in [(1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")]:
            if 1900_01_01 * scale <= low and high < 2100_01_01 * scale:
                readings.append(f"epoch_us(try_strptime({cells.name(table, header)}, '{form}'))")
        readings = readings or [numbered(cell, number, unit)]
    if worded:
        readings.append(iso(value))
    if unusual:
        comma = f"try_cast(replace({value}, ',', '.') AS DOUBLE)"
        readings += [*written(table, header, order, remedy), numbered(comma, comma, unit)]
    return in_range(f"coalesce({', '.join(readings)})") if readings else "NULL::BIGINT"


def readable(table: Table, header: str, order: str) -> int:
    """How many cells are times. Addresses and version numbers only look like dates."""
    readings = [microseconds(table, header, each) for each in (ORDERS if order == "auto" else [order])]
    return max(int(one(table.db, f"SELECT count({reading}) FROM {table.name}")[0]) for reading in readings)


def hold_dates(table: Table, header: str, order: str) -> bool:
    if cells.is_numeric(table.type(header)) or cells.is_list(table.type(header)):
        return False
    filled, dated = one(
        table.db,
        f"""SELECT count(*), count(*) FILTER (regexp_matches(v, '{DATE_FORM}') AND v ~ '.*[0-9]{{4}}.*')
        FROM (SELECT {cells.text(table, header)} AS v FROM {table.name}
            WHERE {cells.present(table, header)})""",
    )
    return bool(dated > 0.9 * filled and readable(table, header, order) > 0.9 * filled)


def years(table: Table, header: str, order: str) -> str:
    """Dates as numbers such as 2024.082. A cell that is such a number stays as it is."""
    time = microseconds(table, header, order, remedy="Write them as in 2024-01-31.")
    number = f"try_cast({cells.text(table, header)} AS DOUBLE)"
    return f"CASE WHEN {number} BETWEEN 1 AND 9999 THEN {number} ELSE round(1970 + ({time}) / {YEAR}, 3) END"


def day_header(table: Table, header: str) -> str | None:
    """The column of dates that goes with this one, if it holds only the time of day."""
    days = [day for day in matching(table.headers, ["date", "eventdate", "day"]) if day != header]
    if not days:
        return None
    clock = f"regexp_matches({cells.text(table, header)}, '^[0-9]{{1,2}}:[0-9]{{2}}')"
    return days[0] if one(table.db, f"SELECT mode({clock}) FROM {table.name}")[0] else None


def in_range(time: str) -> str:
    """Null for a time outside the years 1 to 9999, which no date can show."""
    low, high = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6
    return f"list_filter([{time}], lambda t: t >= {low} AND t < {high})[1]"


def numbered(cell: str, number: str, unit: str) -> str:
    """Seconds, milliseconds, microseconds or nanoseconds: from 1973 to 5138 their sizes do not overlap."""
    if unit == "days":
        return f"try_cast(({number} - {SPREADSHEET_1970}) * 86400 AS BIGINT) * 1000000"
    return f"""CASE WHEN abs({number}) < 1e11 THEN ({number} * 1e6)::BIGINT
        WHEN abs({number}) < 1e14 THEN ({number} * 1e3)::BIGINT
        WHEN abs({number}) < 1e17 THEN try_cast({cell} AS BIGINT)
        ELSE try_cast({cell} AS BIGINT) // 1000 END"""


def iso(value: str) -> str:
    # The cast alone would take 01-02-24 for the year 1. One that knows time zones is several times slower.
    return f"""CASE WHEN regexp_matches({value}, '^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([ T][0-9:.]+Z?)?$')
        THEN epoch_us(try_cast({value} AS TIMESTAMP))
        WHEN regexp_matches({value}, '^[0-9]{{4}}[-/]') THEN epoch_us(try_cast({value} AS TIMESTAMPTZ)) END"""


def written(table: Table, header: str, order: str, remedy: str) -> list[str]:
    """Readings of the times that are not quite ISO 8601, or not at all."""
    value = (
        f"regexp_replace({cells.text(table, header)}, ' ?([-+][0-9]{{2}}:?[0-9]{{2}})$| (UTC|GMT)$', '\\1')"
    )
    if order == "auto":
        order = date_order(table, header, remedy)
    day = "%d/%m" if order == "day-first" else "%m/%d"
    slashed = f"regexp_replace({value}, '{LOCAL_DATE}', '\\1/\\2/\\3')"
    dates = [f"{day}/%y", f"{day}/%Y", *SPELLED_DATES]
    readings = [iso(value)]
    # In one list with a zoned format, the others would roll 30 February over into March.
    for clocks in [CLOCKS, [" %H:%M:%S%z"]]:
        forms = ", ".join(literal(date + clock) for date in dates for clock in clocks)
        readings.append(f"epoch_us(try_strptime({slashed}, [{forms}]))")
    return readings


def date_order(table: Table, header: str, remedy: str = "", moot: str = "day-first") -> str:
    """The order that a column's own cells prove, or `moot` where it changes none of them."""
    first, second, example = one(
        table.db,
        f"""SELECT max(a), max(b), min(v) FILTER (a != b) FROM (
            SELECT {cells.text(table, header)} AS v,
                try_cast(regexp_extract(v, '{LOCAL_DATE}', 1) AS INT) AS a,
                try_cast(regexp_extract(v, '{LOCAL_DATE}', 2) AS INT) AS b
            FROM {table.name})""",
    )
    if example is not None and (first > 12) == (second > 12):
        raise InputError(
            f"{table.source}, column {header}: the dates, such as {example}, do not show whether the day or "
            "the month comes first. "
            + (remedy or "Decide with --set data.date_order=day-first or --set data.date_order=month-first.")
        )
    return moot if example is None else "month-first" if second > 12 else "day-first"
