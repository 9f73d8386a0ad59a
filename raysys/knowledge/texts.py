"""Each item in words: "Feature is Value" for each feature that it has."""

import pyarrow as pa

from raysys.data.schema import Column


def describe_items(items: pa.Table, columns: list[Column]) -> list[str]:
    """An item with no title and no features gets the empty text."""
    names = ["title", *(column.name for column in columns)]
    cells = [items[key].to_pylist() for key in ("title", *(column.key for column in columns))]
    return [
        " ".join(
            f"{name[:1].upper()}{name[1:]} is {words}."
            for name, cell in zip(names, row, strict=True)
            if (words := _spell(cell))
        )
        for row in zip(*cells, strict=True)
    ]


def _spell(cell: str | float | list[str] | None) -> str:
    match cell:
        case list():
            return ", ".join(cell)
        case float():
            return f"{cell:.10g}"
        case _:
            return cell or ""
