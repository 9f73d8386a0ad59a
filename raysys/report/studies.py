"""The studies' tables. One appears once all its models have finished."""

from raysys.baselines.catalog import STUDIES
from raysys.metrics.intervals import spelt
from raysys.report.evidence import Evidence, scorer_of
from raysys.report.leaderboard import Standing, Table, cost, number, standing

ABLATIONS = {
    "rap": (
        "The recent items and the token",
        "elcorec has the expert's token and rella does not. With RAP a prompt lists recent and retrieved "
        "items; without, as many retrieved ones. After Table 3 of the ELCoRec paper.",
    ),
    "numbers": (
        "Times and ratings",
        "The histories lose their times, and then their ratings too. After Table 4.",
    ),
    "efficiency": (
        "Data efficiency",
        "Each model after a 16th, a 4th and all of the budget. After Figure 6.",
    ),
    "layout": ("The masked prompt against the flat one", "Both have the same training time."),
}


def untuned(evidence: Evidence, standings: dict[str, Standing]) -> dict[str, Standing]:
    """A study's models all have their first trial, though one may have been tuned as a baseline."""
    studied = {name for names in STUDIES.values() for name in names}
    firsts = [kept for kept in evidence.trials if kept.record.name in studied and not kept.record.trial]
    return {"expert": standings["expert"]} | {
        name: standings[name] if standings[name].trials == 1 else standing(evidence, scorer_of(kept))
        for kept in firsts
        for name in [kept.record.name]
    }


def study_tables(evidence: Evidence, standings: dict[str, Standing]) -> dict[str, Table]:
    done = {
        study: [standings[name] for name in names]
        for study, names in STUDIES.items()
        if names and standings.keys() >= set(names)
    }
    tables = {}
    for study, members in done.items():
        if study == "cost":
            tables[study] = _costs(members)
            continue
        members = [standings["expert"], *members] if study == "numbers" else members
        first = standings["elcorec"].scorer if study == "efficiency" else members[0].scorer
        rows = [
            [
                found.scorer.name,
                f"{found.scorer.outcome['samples']:,}",
                *(number(found.metrics[name]) for name in ("auc", "logloss", "accuracy")),
                "" if found.scorer.name == first.name else spelt(evidence.gain(found.scorer, first), "+"),
            ]
            for found in members
        ]
        headings = ("model", "samples seen", "AUC", "log loss", "accuracy", f"AUC - {first.name}'s")
        tables[study] = Table(ABLATIONS[study][0], headings, rows, ABLATIONS[study][1])
    return tables


def _costs(members: list[Standing]) -> Table:
    rows = []
    for scorer in (found.scorer for found in members):
        assert scorer.record
        outcome, figures = scorer.outcome, scorer.record.figures
        lengths = (
            outcome["tokens"] / outcome["samples"],
            figures["flat_tokens"],
            figures["spelt_out_tokens"],
        )
        training = f"{1000 * outcome['seconds'] / outcome['samples']:,.0f} s"
        rows.append(
            [scorer.name, training, f"{cost(scorer.cost)} {scorer.unit}", *(f"{n:,.0f}" for n in lengths)]
        )
    headings = ("model", "training on 1,000", "scoring 1,000", "tokens", "as flat text", "all spelt out")
    note = "Tokens are a sample's. The last column adds each item's fields and time. After Tables 5 and 6."
    return Table("Time and prompt length", headings, rows, note)
