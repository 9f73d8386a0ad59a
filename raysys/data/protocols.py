"""The order of events, which of them are samples, what each may see, and the splits.

Each protocol reads the table `events` (row, user, item, time, request, rating, label, reaction) and
returns a query that adds `position`, `horizon` and `split`.
"""

from raysys.data.database import Database, counted, one
from raysys.data.schema import Split
from raysys.errors import InputError

EARLIER_EVENTS = 5
"""How many events of its user precede a benchmark sample."""
TOO_FEW = "too few to split into training, validation and test."


def shuffled(seed: int, *keys: str) -> str:
    """SQL for a seeded random number that depends on these values alone, not on threads or file order."""
    mixed = f"hash({seed}::UBIGINT)"
    for key in keys:
        mixed = f"hash(xor({mixed}, hash({key})))"
    return mixed


def put_in_order(db: Database, query: str, order: str) -> None:
    """Replace `events` by `ordered`. Numbering a sorted table streams, where a sorted window does not."""
    db.execute(f"""
        CREATE TABLE sorted AS {query} ORDER BY {order}, user, item, row;
        DROP TABLE events;
        CREATE VIEW ordered AS SELECT rowid::INT AS position, * FROM sorted
    """)


def split_at(validation: int, test: int) -> str:
    return f"""CASE WHEN position < {validation} THEN {Split.TRAIN:d}
        WHEN position < {test} THEN {Split.VALIDATION:d} ELSE {Split.TEST:d} END"""


def benchmark(db: Database, source: str, timed: bool, seed: int) -> str:
    if timed:
        put_in_order(db, "FROM events", "time")
        first = f"min(position, {EARLIER_EVENTS + 1})[{EARLIER_EVENTS + 1}]"
        db.execute(f"CREATE TABLE firsts AS SELECT user, {first} AS first FROM ordered GROUP BY user")
        marked = "SELECT ordered.*, position >= first AS is_sample FROM ordered JOIN firsts USING (user)"
    else:
        chosen = f"""SELECT arg_max(row, ({shuffled(seed, "0", "user", "item")}, row)) FROM events
            GROUP BY user HAVING count(*) > {EARLIER_EVENTS}"""
        order = f"is_sample, {shuffled(seed, 'user', 'item')}"
        put_in_order(db, f"SELECT *, row IN ({chosen}) AS is_sample FROM events", order)
        marked = "FROM ordered"
    samples = f"SELECT position FROM ({marked}) WHERE is_sample"
    (count,) = one(db, f"SELECT count(*) FROM ({samples})")
    before = [count * 8 // 10, count * 9 // 10]
    if not 0 < before[0] < before[1]:
        raise InputError(
            f"{source} gives {counted(count, 'sample')}, {TOO_FEW} The benchmark protocol needs "
            f"{EARLIER_EVENTS} earlier events of a sample's user: use a longer log, "
            "or --set data.protocol=production."
        )
    cuts = [one(db, f"{samples} ORDER BY position LIMIT 1 OFFSET {offset}")[0] for offset in before]
    split = f"CASE WHEN is_sample THEN {split_at(*cuts)} ELSE {Split.HISTORY:d} END"
    return f"SELECT *, position AS horizon, {split} AS split FROM ({marked})"


def production(db: Database, source: str, timed: bool, seed: int, *, all_test: bool = False) -> str:
    # Rows of one moment are hidden from each other and stay in one split.
    moment = "time" if timed else shuffled(seed, "user", "request", "CASE WHEN request IS NULL THEN item END")
    put_in_order(db, f"SELECT *, {moment} AS moment FROM events", "moment")
    db.execute("""
        CREATE TABLE moments AS SELECT position AS start, moment FROM ordered
        QUALIFY moment IS DISTINCT FROM lag(moment) OVER ();
        CREATE TABLE requests AS SELECT user, request, min(moment) AS opened FROM ordered
        WHERE request IS NOT NULL GROUP BY ALL
    """)
    split = f"{Split.TEST:d}" if all_test else split_at(*cuts_between_moments(db, source, timed))
    return f"""SELECT ordered.*, start AS horizon, {split} AS split
        FROM ordered LEFT JOIN requests USING (user, request)
        JOIN moments ON moments.moment = coalesce(opened, ordered.moment)"""


def cuts_between_moments(db: Database, source: str, timed: bool) -> tuple[int, int]:
    count, reactions = one(
        db, "SELECT count(*) FILTER (NOT reaction), count(*) FILTER (reaction) FROM sorted"
    )
    sampled = "moment IN (SELECT moment FROM sorted WHERE NOT reaction)" if reactions else "true"
    db.execute(f"CREATE VIEW cuts AS SELECT start FROM moments WHERE {sampled}")
    moments, first, last = one(db, "SELECT count(*), min(start), max(start) FROM cuts")
    if moments < 3:
        raise InputError(
            f"{source} has {counted(moments, 'distinct time' if timed else 'separate event')}, {TOO_FEW} "
            "Use a longer log" + (", or ignore its times with --columns timestamp=." if timed else ".")
        )
    validation = nearest_start(db, count * 8 // 10, first + 1, last - 1)
    return validation, nearest_start(db, count * 9 // 10, validation + 1, last)


def nearest_start(db: Database, samples: int, low: int, high: int) -> int:
    """The allowed cut that comes nearest to having this many samples before it."""
    (target,) = one(db, f"SELECT position FROM ordered WHERE NOT reaction LIMIT 1 OFFSET {samples}")
    allowed = f"SELECT start FROM cuts WHERE start BETWEEN {low} AND {high}"
    return int(one(db, f"{allowed} ORDER BY abs(start - {target}), start LIMIT 1")[0])


def with_negatives(db: Database, placed: str, negatives: int, seed: int) -> str:
    """Follow each sample with items drawn uniformly from those that its user never has in the log."""
    # The n-th item that a user lacks is n plus the number of their own items that precede it.
    db.execute(f"""
        CREATE TABLE owned AS
        SELECT user, row_number() OVER (PARTITION BY user ORDER BY item) AS rank,
            item + 1 - rank AS lacked_before
        FROM (SELECT DISTINCT user, item FROM sorted);
        CREATE TABLE positives AS
        SELECT *, CASE WHEN lacked > 0 AND split != {Split.HISTORY:d} THEN {negatives} ELSE 0 END AS draws,
            (position + sum(draws) OVER (ORDER BY position) - draws)::INT AS place
        FROM ({placed}) JOIN (
            SELECT user, (SELECT count(*) FROM items) - count(*) AS lacked FROM owned GROUP BY user
        ) USING (user)
    """)
    return f"""
        WITH slots AS (
            SELECT p.* REPLACE (seen.place AS horizon), unnest(range(p.draws + 1)) AS slot
            FROM positives p JOIN positives seen ON seen.position = p.horizon),
        drawn AS (
            SELECT *, ({shuffled(seed, "position", "slot")} % lacked::UBIGINT)::BIGINT AS nth
            FROM slots WHERE slot > 0),
        steps AS (SELECT user, lacked_before, max(rank) AS rank FROM owned GROUP BY ALL)
        SELECT place AS position, row, user, item, time, rating, label, split, horizon, false AS sampled
        FROM slots WHERE slot = 0
        UNION ALL
        SELECT place + slot, row, drawn.user, nth + coalesce(rank, 0), time, 0, 0, split, horizon, true
        FROM drawn ASOF LEFT JOIN steps ON drawn.user = steps.user AND nth >= lacked_before
    """
