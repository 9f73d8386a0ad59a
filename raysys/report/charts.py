"""The report's charts, as SVG. They hold no text of the user's."""

import base64
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysys.baselines.catalog import EMBEDDINGS, STUDIES
from raysys.report.evidence import Evidence, Scorer
from raysys.report.leaderboard import Standing

POINTS, BINS = 200, 10
GUIDE = {"color": "#999", "linewidth": 0.8, "linestyle": ":"}
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "raysys",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Chart(NamedTuple):
    title: str
    source: str
    """A data URI."""


def draw_charts(evidence: Evidence, standings: dict[str, Standing]) -> dict[str, list[Chart]]:
    scorers = evidence.scorers
    shown = [scorer for scorer in (scorers["expert"], evidence.rival, scorers.get("llm")) if scorer]
    with rc_context(STYLE):  # type: ignore[arg-type]
        groups = {
            "scores": [_roc(evidence, shown), _calibration(evidence, shown), *_learning(shown)],
            "studies": [*_efficiency(standings), *_embeddings(evidence)],
        }
        return {name: [_finished(axes) for axes in group] for name, group in groups.items()}


def _axes(title: str, across: str = "", up: str = "") -> Axes:
    figure = Figure((4, 3.4))
    figure.set_label(title)
    return figure.add_axes((0.18, 0.15, 0.78, 0.81), xlabel=across, ylabel=up)


def _finished(axes: Axes) -> Chart:
    figure, file = axes.get_figure(root=True), io.BytesIO()
    assert figure
    axes.legend(frameon=False)
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return Chart(
        str(figure.get_label()), f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    )


def _name(evidence: Evidence, scorer: Scorer) -> str:
    return scorer.name + (
        "" if len(scorer.rows) == len(evidence.rows.label) else f" ({len(scorer.rows):,} rows)"
    )


def _roc(evidence: Evidence, scorers: list[Scorer]) -> Axes:
    axes = _axes("ROC", "false positive rate", "true positive rate")
    axes.plot([0, 1], [0, 1], **GUIDE)  # type: ignore[arg-type]
    for scorer in scorers:
        label = evidence.rows.label[scorer.rows][np.argsort(-scorer.scores)]
        at = np.linspace(0, len(label), POINTS).astype(int)
        counts = (np.cumulative_sum(label == kind, include_initial=True)[at] for kind in (0, 1))
        axes.plot(*(count / max(count[-1], 1) for count in counts), label=_name(evidence, scorer))
    return axes


def _calibration(evidence: Evidence, scorers: list[Scorer]) -> Axes:
    axes, top = _axes("Calibration", "score, in tenths of the rows", "share of positives"), 0.0
    for scorer in scorers:
        bins = np.array_split(np.argsort(scorer.scores), min(BINS, len(scorer.rows)))
        columns = (scorer.scores, evidence.rows.label[scorer.rows])
        means = np.array([[column[some].mean() for some in bins] for column in columns])
        axes.plot(*means, marker="o", markersize=3, label=_name(evidence, scorer))
        top = max(top, means.max())
    axes.plot([0, top], [0, top], **GUIDE)  # type: ignore[arg-type]
    return axes


def _learning(scorers: list[Scorer]) -> Iterator[Axes]:
    """A language model validates on other rows, and has a chart of its own once it has a curve."""
    for title, own in (("Learning curve", False), ("The language model's learning curve", True)):
        curves = {
            s.name: s.outcome["curve"]
            for s in scorers
            if s.outcome["curve"][own:] and (s.name == "llm") == own
        }
        if curves:
            axes = _axes(title, "epoch", "validation log loss")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            for name, curve in curves.items():
                axes.plot(
                    range(1, len(curve) + 1), [point["logloss"] for point in curve], marker="o", label=name
                )
            yield axes


def _efficiency(standings: dict[str, Standing]) -> Iterator[Axes]:
    if standings.keys() >= set(names := STUDIES["efficiency"]):
        axes = _axes("Data efficiency", "training samples", "AUC")
        for family in ("elcorec", "rella"):
            members = [standings[name] for name in names if name.startswith(family)]
            points = [(found.scorer.outcome["samples"], found.metrics["auc"]) for found in members]
            axes.plot(*zip(*points, strict=True), marker="o", label=family)
        yield axes


def _embeddings(evidence: Evidence) -> Iterator[Axes]:
    for arrays in (kept.arrays() for kept in evidence.trials if kept.record.name == EMBEDDINGS):
        for name, title in (("expert", "t-SNE of the expert's tokens"), ("text", "t-SNE of the items' text")):
            axes = _axes(title)
            axes.set_axis_off()
            axes.set_position((0, 0, 1, 1))
            for label, word in enumerate(("negative", "positive")):
                points = arrays[name][arrays["label"] == label]
                axes.plot(*points.T, ".", markersize=3, alpha=0.5, color=f"C{1 - label}", label=word)
            yield axes
