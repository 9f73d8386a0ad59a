"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

_DATA, _SETTINGS = "Data", "Settings"

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="Your interactions (a file, a folder or a URI), a MovieLens or Book-Crossing folder, or one of "
        "demo, ml-1m, ml-25m and book-crossing.",
    ),
]
RunPath = Annotated[str, Argument(metavar="RUN", help="A finished run, or its model folder.")]
Items = Annotated[str | None, Option(metavar="FILE", help="One row for each item.", rich_help_panel=_DATA)]
Users = Annotated[str | None, Option(metavar="FILE", help="One row for each user.", rich_help_panel=_DATA)]
History = Annotated[
    str | None, Option(metavar="FILE", help="Events since training, like the log's.", rich_help_panel=_DATA)
]
Columns = Annotated[
    str | None,
    Option(
        metavar="ROLE=NAME,...", help="Unusual headers, as in user=buyer,item=sku.", rich_help_panel=_DATA
    ),
]
Names = Annotated[
    str | None,
    Option(metavar="NAME,...", help="The header, for a file that has none.", rich_help_panel=_DATA),
]
PositiveAbove = Annotated[
    float | None, Option(metavar="X", help="Ratings above X are positive.", rich_help_panel=_DATA)
]
Positive = Annotated[
    str | None,
    Option(metavar="EVENT,...", help="The events that make an impression positive.", rich_help_panel=_DATA),
]
Context = Annotated[
    str | None,
    Option(metavar="NAME,...", help="Columns of the log to use as features.", rich_help_panel=_DATA),
]
Preset = Annotated[
    str, Option(metavar="cpu|gpu|paper", help="Where settings start.", rich_help_panel=_SETTINGS)
]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Settings over the preset's.", rich_help_panel=_SETTINGS)
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="SECTION.KEY=VALUE", help="One setting; may be repeated.", rich_help_panel=_SETTINGS
    ),
]
Address = Annotated[
    str | None,
    Option(help="Join this Ray cluster rather than start a private one.", rich_help_panel=_SETTINGS),
]
Until = Annotated[Literal["embeddings", "samples", "expert"] | None, Option(help="Stop after this stage.")]
Scorer = Annotated[
    Literal["llm", "expert"] | None, Option(help="The default is the language model, where the run has one.")
]
Timestamp = Annotated[str | None, Option(metavar="TIME", help="Hide the events at or after this time.")]
