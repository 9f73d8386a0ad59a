"""The rule that makes each interaction positive or negative."""

from dataclasses import dataclass, field

from raysys.data.database import Database, Findings, counted, literal, one
from raysys.data.schema import Feedback, Schema
from raysys.data.settings import DataSettings
from raysys.errors import InputError, suggestion


@dataclass(frozen=True)
class Labels:
    feedback: Feedback
    positive: str
    """SQL over the table `log`."""
    words: str
    remedy: str
    """What to do when the rule gives one class only."""
    delayed: bool = False
    """Whether there are the tables `late` (impressions, and the later time of their first reaction) and
    `orphans` (reactions to no impression)."""
    above: float = 0
    events: dict[str, bool] = field(default_factory=dict)


def choose_labels(
    db: Database,
    source: str,
    roles: dict[str, str],
    settings: DataSettings,
    findings: Findings,
    like: Schema | None = None,
) -> Labels:
    """A later log must give the kind of labels that training had, but may lack one of the positive events."""
    if like is None:
        return _chosen(db, source, roles, settings, findings)
    kinds = {kind for (kind,) in db.execute("SELECT DISTINCT lower(event) FROM log").fetchall()}
    positive = [kind for kind in settings.positive if kind in kinds] or settings.positive
    labels = _chosen(db, source, roles, settings.model_copy(update={"positive": positive}), findings)
    if labels.feedback != like.feedback:
        raise InputError(
            f"{source} holds {labels.feedback}, and the model was trained on {like.feedback}. "
            "Give it the training log's column for the label."
        )
    return labels


def _chosen(
    db: Database, source: str, roles: dict[str, str], settings: DataSettings, findings: Findings
) -> Labels:
    if settings.positive and "event" not in roles:
        raise InputError(f"--positive needs an event column in {source}. Name it with --columns event=NAME.")
    if settings.positive_above is not None and "rating" not in roles:
        raise InputError(
            f"--positive-above needs a rating column in {source}. Name it with --columns rating=NAME."
        )
    if "rating" in roles:
        return from_ratings(db, source, roles["rating"], settings.positive_above)
    if "event" in roles and (labels := from_events(db, source, roles["event"], settings.positive, findings)):
        return labels
    words = f"every row is positive; {counted(settings.negatives, 'negative')} sampled for each"
    return Labels("positives", "true", words, "Give --items a catalog with items that users have not had.")


def from_ratings(db: Database, source: str, header: str, above: float | None) -> Labels:
    low, high, binary = one(db, "SELECT min(rating), max(rating), bool_and(rating IN (0, 1)) FROM log")
    if binary and (above is None or 0 <= above < 1):
        remedy = "If the log holds only positives, pass --columns rating= to have negatives sampled."
        return Labels("clicks", "rating = 1", f"{header} is 1", remedy)
    scale = f"{header} runs from {low:g} to {high:g}"
    if above is None:
        if low < 0.5 or high > 5:
            raise InputError(
                f"In {source}, {scale}, which is neither 0/1 nor five stars. "
                "Say which values are positive with --positive-above X."
            )
        above = 3
    remedy = f"{scale}: choose another --positive-above."
    return Labels("ratings", f"rating > {above!r}::DOUBLE", f"{header} above {above:g}", remedy, above=above)


def from_events(
    db: Database, source: str, header: str, positive: list[str], findings: Findings
) -> Labels | None:
    """Fold reactions into their impressions. A log without impressions has only positives, and gives None."""
    db.execute("UPDATE log SET event = lower(event)")
    kinds = [kind for (kind,) in db.execute("SELECT DISTINCT event FROM log ORDER BY event").fetchall()]
    wanted = [kind.strip().lower() for kind in positive]
    if not wanted and len(kinds) > 1:
        raise InputError(
            f"In {source}, {header} holds {', '.join(kinds[:12])}. "
            "Say which events are positive with --positive."
        )
    for kind in wanted:
        if kind not in kinds:
            raise InputError(
                f"In {source}, {header} is never {kind}, which --positive names. "
                f"{suggestion(kind, kinds[:50])}"
            )
    if not wanted or set(kinds) <= set(wanted):
        return None
    reaction = f"event IN ({', '.join(map(literal, wanted))})"
    # Within a request an item is shown once, so only its opening event can be a sample.
    db.execute(f"""
        CREATE TABLE steps AS
        SELECT row, user, item, coalesce(request, '') AS request, "timestamp" AS time, {reaction} AS reaction,
            row_number() OVER (
                PARTITION BY user, item, request, {reaction}, CASE WHEN request IS NULL THEN "timestamp" END
                ORDER BY "timestamp", row) = 1 AS opening
        FROM log;
        CREATE TABLE credits AS
        SELECT r.row AS reaction, r.opening, r.time, i.row AS impression, i.time AS shown
        FROM (FROM steps WHERE reaction) r ASOF LEFT JOIN (
            -- A reaction without a request may answer an impression of any.
            SELECT row, user, item, time, unnest(list_distinct([request, ''])) AS request
            FROM steps WHERE opening AND NOT reaction) i
            ON r.user = i.user AND r.item = i.item AND r.request = i.request AND r.time >= i.time;
        UPDATE log SET rating = (row IN (
            SELECT coalesce(impression, reaction) FROM credits WHERE impression IS NOT NULL OR opening))::INT;
        CREATE TABLE late AS
        SELECT impression AS row, min(time) AS time FROM credits GROUP BY ALL HAVING min(time) > min(shown);
        CREATE TABLE orphans AS SELECT reaction AS row FROM credits WHERE impression IS NULL AND opening
    """)
    (folded,) = one(
        db,
        "DELETE FROM log WHERE rating = 0 AND row IN (SELECT row FROM steps WHERE reaction OR NOT opening)",
    )
    count, row = one(db, "SELECT count(*), min(row) FROM orphans")
    db.execute("DROP TABLE steps; DROP TABLE credits")
    if folded:
        findings.notes.append(f"{source}: folded {counted(folded, 'later event')} into their impressions.")
    findings.count(
        "positives_without_impression",
        count,
        f"{source}: {counted(count, 'positive event')} with no earlier impression, such as row {row}, "
        "will enter histories only.",
    )
    words = f"an impression followed by {' or '.join(wanted)}"
    return Labels(
        "clicks",
        "rating = 1",
        words,
        "Choose other events with --positive, or check that they follow an impression.",
        delayed=True,
        events={kind: kind in wanted for kind in kinds},
    )


def delay_reactions(db: Database) -> None:
    """Let histories learn of a reaction when it came: until then, its impression counts as passed over."""
    db.execute("""
        INSERT INTO events SELECT events.* REPLACE (late.time AS time, NULL AS request, true AS reaction)
        FROM events JOIN late USING (row);
        UPDATE events SET rating = 0 WHERE NOT reaction AND row IN (SELECT row FROM late);
        -- As samples they would all be positive, and their lack of context would show it.
        UPDATE events SET reaction = true WHERE row IN (SELECT row FROM orphans)
    """)
