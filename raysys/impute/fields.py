"""What is learned about a column: its kind, the values that it can take and how it spells them."""

import re
from collections import Counter
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from raysys.arrays import Array
from raysys.impute.settings import Kind

MAX_VALUES = 5_000
MAX_WORDS = 300
# A number with this few distinct values, such as a rating, is filled with one of them.
FEW_NUMBERS = 20
WORD = re.compile(r"\w{2,}")
DAY_MONTH = re.compile(r"^(\s*\d\d?)([./-])(\d\d?)(?=[./-])")
AROUND = re.compile(r"[-+]?([^-+.,\d]*).*\d\.?(\D*)")
"""The padding and the currency sign before a number, and what follows it."""
PROOFS = {
    "decimal": {"point": r"\.(\d\d?|\d{4,})\D*$", "comma": r",(\d\d?|\d{4,})\D*$"},
    "date_order": {
        "day-first": r"^\s*(1[3-9]|[23]\d)[./-]\d\d?[./-]",
        "month-first": r"^\s*\d\d?[./-](1[3-9]|[23]\d)[./-]",
    },
}


class Field(BaseModel, frozen=True):
    name: str
    kind: Kind
    decimal: Literal["point", "comma"] = "point"
    date_order: str = "day-first"
    values: list[str] = []
    """Categories or atoms, the most frequent first."""
    frequent: int = 0
    """How many of the first values get a feature of their own."""
    spellings: list[str] = []
    """Each of `values`, or of `points`, as the column writes it."""
    points: list[float] = []
    """The only numbers or times that a fill can be, if there are such; else the least and the greatest."""
    centre: float = 0.0
    scale: float = 1.0
    digits: int = 0
    frame: tuple[str, str, str] = ("", "|", "")
    """What comes before, between and after the parts of a cell."""
    words: list[str] = []
    worded: bool = False
    """Whether it is prose or names, which a language model can read more into than other methods."""

    @property
    def numeric(self) -> bool:
        return self.kind in ("number", "date")

    @property
    def empty(self) -> bool:
        return not (self.values or self.points)

    @property
    def width(self) -> int:
        """The columns of a belief: a standardised number, or a probability for each value."""
        return 1 if self.numeric else len(self.values)

    def learned(self, raw: pa.ChunkedArray, parsed: pa.ChunkedArray, features: int) -> Field:
        """This field, fitted to its cells as text and as its kind reads them."""
        present = parsed.is_valid()
        spelt, cells = raw.filter(present).to_pylist(), parsed.filter(present)
        if not spelt:
            return self
        if self.numeric:
            return self.model_copy(update=self._numbers(spelt, cells.to_numpy().astype(float)))
        return self.model_copy(update=self._values(spelt, cells.to_pylist(), features))

    def as_written(self, cells: pa.ChunkedArray) -> Field:
        """This field for a column of text, which may prove to have the other decimal mark or date order."""
        setting = "decimal" if self.kind == "number" else "date_order"
        proofs = {
            name: pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0
            for name, pattern in PROOFS[setting].items()
        }
        if proofs[getattr(self, setting)] or not any(proofs.values()):
            return self
        spellings = [
            text.translate(str.maketrans(".,", ",."))
            if self.kind == "number"
            else DAY_MONTH.sub(r"\3\2\1", text)
            for text in self.spellings
        ]
        return self.model_copy(update={setting: max(proofs, key=proofs.__getitem__), "spellings": spellings})

    def _numbers(self, spelt: list[str], numbers: Array) -> dict[str, Any]:
        points, first = np.unique(numbers, return_index=True)
        size = float(abs(points).max()) or 1.0  # The squares of huge numbers overflow.
        scale = float((numbers / size).std()) * size
        found: dict[str, Any] = {"centre": float(numbers.mean()), "scale": scale or 1.0}
        if self.kind == "date" or len(points) <= min(FEW_NUMBERS, len(numbers) / 3):
            kept = first[np.unique(np.linspace(0, len(points) - 1, MAX_VALUES).astype(int))]
            return found | {"points": numbers[kept].tolist(), "spellings": [spelt[row] for row in kept]}
        most = max(0, 6 - int(np.log10(found["scale"])))
        needed = next((d for d in range(most) if np.mean(numbers.round(d) == numbers) >= 0.95), most)
        ending = re.compile(r",(\d+)\D*$" if self.decimal == "comma" else r"\.(\d+)\D*$")
        written = _commonest(len(match[1]) if (match := ending.search(text)) else 0 for text in spelt)
        before, after = _commonest(
            (match and match.groups() for match in map(AROUND.fullmatch, spelt)), ("", "")
        )
        digits = max(needed, min(written, most))
        if digits and not needed and len(numbers) > FEW_NUMBERS:  # A data frame writes a count as 12.0.
            digits, after = 0, ("," if self.decimal == "comma" else ".") + "0" * digits + after
        return found | {"points": points[[0, -1]].tolist(), "digits": digits, "frame": (before, "", after)}

    def _values(self, spelt: list[str], cells: list[Any], features: int) -> dict[str, Any]:
        counts = Counter(atom for cell in cells for atom in cell) if self.kind == "multi" else Counter(cells)
        values = sorted(counts, key=lambda value: (-counts[value], value))[:MAX_VALUES]
        found: dict[str, Any] = {"values": values, "frequent": sum(counts[v] > 1 for v in values[:features])}
        if self.kind == "multi":
            return found | {"frame": _commonest(map(_frame, spelt, cells, strict=True), ("", "|", ""))}
        spelling = dict(zip(cells[::-1], spelt[::-1], strict=True))
        prose = np.mean([bool(re.search(r"[^\W\d]{2}\S* +\S", cell)) for cell in counts])
        if worded := self.kind == "text" or (len(counts) > max(features, len(cells) / 10) and prose > 0.5):
            used = Counter(word for cell in cells for word in dict.fromkeys(WORD.findall(cell.lower())))
            found["words"] = [word for word, count in used.most_common(MAX_WORDS) if count >= 5]
        return found | {"spellings": [spelling[value] for value in values], "worded": bool(worded)}


def _frame(text: str, atoms: list[str]) -> tuple[str, str, str] | None:
    if len(atoms) < 2:
        return None
    parts = re.fullmatch(f"(.*?){'(.+?)'.join(map(re.escape, atoms[:2]))}.*", text, re.DOTALL)
    return (parts[1], parts[2], text.rpartition(atoms[-1])[2]) if parts else None


def _commonest(values: Any, default: Any = None) -> Any:
    counts = Counter(value for value in values if value is not None)
    return counts.most_common(1)[0][0] if counts else default
