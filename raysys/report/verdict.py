"""Which scorer to deploy, what it gains and what it costs."""

from typing import NamedTuple

from raysys.metrics.intervals import Estimate, direction, spelt
from raysys.report.evidence import Evidence
from raysys.report.leaderboard import Standing, cost


class Verdict(NamedTuple):
    headline: str
    gain: str
    against: str
    cost: str
    unit: str
    remarks: list[str]

    def __str__(self) -> str:
        figures = (
            f"It gains {self.gain} AUC over {self.against}, at {self.cost} {self.unit} for 1,000 scores."
        )
        return " ".join([self.headline, figures, *self.remarks])


def verdict(evidence: Evidence, standings: dict[str, Standing]) -> Verdict:
    """The language model costs far more, so it must win beyond doubt."""
    expert, llm, rival = evidence.scorers["expert"], standings.get("llm"), evidence.rival
    if llm and llm.gain and direction(llm.gain) > 0:
        costs = cost(llm.scorer.cost), llm.scorer.unit
        remark = f"The expert alone costs {cost(expert.cost)} {expert.unit}."
        if rival and direction(gain := evidence.gain(llm.scorer, rival)) < 0:
            return Verdict("A baseline beats the language model.", spelt(gain, "+"), rival.name, *costs, [])
        return Verdict("Deploy the language model.", spelt(llm.gain, "+"), "the expert", *costs, [remark])
    gain = evidence.gain(expert, rival or expert._replace(scores=evidence.rows.averages))
    against = (
        f"{rival.name}, the best baseline in validation" if rival else "the user's and the item's averages"
    )
    remarks = [_on_the_lead(gain, bool(rival)), _on_the_llm(evidence, llm)]
    headline = "Deploy the expert." if direction(gain) >= 0 else "A baseline beats the expert."
    return Verdict(
        headline, spelt(gain, "+"), against, cost(expert.cost), expert.unit, [*filter(None, remarks)]
    )


def _on_the_lead(gain: Estimate, compared: bool) -> str:
    doubt = "" if direction(gain) else "These rows cannot tell the two apart."
    return doubt if compared else f"{doubt} `raysys compare` tries stronger baselines.".strip()


def _on_the_llm(evidence: Evidence, llm: Standing | None) -> str:
    if not llm or not llm.gain:
        return "The language model was not trained."
    price = f"{cost(llm.scorer.cost)} {llm.scorer.unit}"
    if evidence.metrics["llm_rows"]["weight"] == 0:
        return (
            f"The language model did not help on validation data, so scoring skips it. It would cost {price}."
        )
    return (
        f"The language model adds {spelt(llm.gain, '+')} on {len(llm.scorer.rows):,} rows, and costs {price}."
    )
