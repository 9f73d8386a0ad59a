"""Tables on standard output. The user's text is never read as markup or as terminal control."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain(text: str) -> str:
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_header=any(headings), show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    # A log or a pipe has no width to wrap at.
    (console if console.is_terminal else Console(width=200)).print(table)


def _cell(value: object) -> str:
    if value is None or value != value:  # NaN and NaT are not equal to themselves.
        return ""
    return f"{value:.4g}" if isinstance(value, float) else plain(str(value))
