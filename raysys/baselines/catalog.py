"""Every model and study of `raysys compare`, by name. Adding a model is adding a line here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from raysys.errors import InputError, suggestion

type Family = Literal["simple", "interaction", "behaviour", "text", "variant"]


@dataclass(frozen=True)
class Entry:
    family: Family
    maker: str
    """`module:name` in this package: a `Network`, or a function from a `Trial` to a `Fitted`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    pretrained: Literal["encoder", "t5", "llm"] | None = None
    """What it starts from. Such a model scores only `compare.text_rows` rows."""
    without: tuple[Literal["times", "ratings"], ...] = ()
    """What is erased from the histories first."""


def _llm(family: Family, token: str, *, rap: bool, **more: Any) -> Entry:
    return Entry(family, "language:fit", {"token": token, "rap": rap} | more, "llm")


MODELS = {
    "bias": Entry("simple", "simple:biases"),
    "lightgbm": Entry("simple", "simple:trees"),
    "dcnv2-stats": Entry("simple", "interaction:DcnV2WithStatistics"),
    "autoint": Entry("interaction", "interaction:AutoInt"),
    "dcn": Entry("interaction", "interaction:Dcn"),
    "dcnv2": Entry("interaction", "interaction:DcnV2"),
    "deepfm": Entry("interaction", "interaction:DeepFm"),
    "fgcnn": Entry("interaction", "interaction:Fgcnn"),
    "fibinet": Entry("interaction", "interaction:FiBiNet"),
    "fignn": Entry("interaction", "interaction:FiGnn"),
    "pnn": Entry("interaction", "interaction:Pnn"),
    "widedeep": Entry("interaction", "interaction:WideDeep"),
    "xdeepfm": Entry("interaction", "interaction:XDeepFm"),
    "gru4rec": Entry("behaviour", "behaviour:Gru4Rec"),
    "caser": Entry("behaviour", "behaviour:Caser"),
    "sasrec": Entry("behaviour", "behaviour:SasRec"),
    "din": Entry("behaviour", "behaviour:Din"),
    "dien": Entry("behaviour", "behaviour:Dien"),
    "p5": Entry("text", "readers:p5", pretrained="t5"),
    "ptab": Entry("text", "readers:ptab", pretrained="encoder"),
    "ctrbert": Entry("text", "readers:ctrbert", pretrained="encoder"),
    "collm": Entry("text", "language:fit", {"token": "factors", "rap": False, "retrieval": False}, "llm"),
    "rella": _llm("text", "none", rap=False),
}
QUICK = ["bias", "lightgbm", "dcnv2-stats", "dcnv2", "din"]

SHARES = (16, 4)
"""The study of data efficiency also trains for these parts of the budget."""
VARIANTS = {
    "elcorec": _llm("variant", "expert", rap=True),
    "elcorec-no-rap": _llm("variant", "expert", rap=False),
    "elcorec-flat": _llm("variant", "expert", rap=True, layout="flat"),
    "rella-rap": _llm("variant", "none", rap=True),
    **{f"elcorec-{n}th": _llm("variant", "expert", rap=True, part=n) for n in SHARES},
    **{f"rella-{n}th": _llm("variant", "none", rap=False, part=n) for n in SHARES},
    "expert-no-times": Entry("variant", "network:expert", without=("times",)),
    "expert-no-ratings": Entry("variant", "network:expert", without=("times", "ratings")),
    "autoint-no-ratings": Entry("variant", "interaction:AutoInt", without=("times", "ratings")),
}
ENTRIES = MODELS | VARIANTS

EMBEDDINGS = "embeddings"
STUDIES = {
    "rap": ["elcorec", "elcorec-no-rap", "rella-rap", "rella"],
    "numbers": ["expert-no-times", "expert-no-ratings", "autoint-no-ratings"],
    EMBEDDINGS: [],
    "cost": ["elcorec", "rella"],
    "efficiency": [name + end for name in ("elcorec", "rella") for end in (*(f"-{n}th" for n in SHARES), "")],
    "layout": ["elcorec", "elcorec-flat"],
}

_TEXT = [name for name, entry in MODELS.items() if entry.pretrained]
MODEL_GROUPS = {
    "all": list(MODELS),
    "classical": [name for name in MODELS if name not in _TEXT],
    "text": _TEXT,
    "quick": QUICK,
}


def chosen(
    given: str | Iterable[str], known: Iterable[str], groups: Mapping[str, list[str]], noun: str
) -> list[str]:
    """The names that a user typed, in any letter case, with the groups spelt out."""
    choices, names = {name: [name] for name in known} | dict(groups), []
    for typed in given.split(",") if isinstance(given, str) else given:
        if (name := typed.strip().lower()) and name not in choices:
            raise InputError(f"{typed.strip()} is not a {noun}. {suggestion(name, choices)}")
        names += choices.get(name, [])
    return list(dict.fromkeys(names))
