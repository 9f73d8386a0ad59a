"""The imputer as a scikit-learn transformer. It needs no Ray."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from raysys.data.frames import arrow_table
from raysys.errors import InputError, suggestion
from raysys.impute.dtypes import widened
from raysys.impute.filler import Fills
from raysys.impute.fitting import fit_filler
from raysys.impute.folder import load_filler, save_filler
from raysys.impute.markers import blank_markers
from raysys.impute.settings import ImputeSettings
from raysys.impute.summary import summarise
from raysys.training.monitor import Monitor


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]  # They are untyped.
    """Fill the missing cells of a data frame or an array, and change nothing else.

    `columns` limits it to some columns. `kinds` overrides inferred kinds. `missing` lists texts that mean
    missing, beside NaN, None and NA. `settings` has other keys of the `impute` section, such as `model`.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        columns: Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        missing: Sequence[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.method, self.columns, self.kinds, self.missing = method, columns, kinds, missing
        self.settings, self.random_state = settings, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed cells. `y` is never read."""
        given = {"method": self.method, "kinds": self.kinds, "missing": self.missing}
        values = {
            **(self.settings or {}),
            **{key: value for key, value in given.items() if value is not None},
        }
        settings = ImputeSettings.checked(values, "impute.")
        table = _table(self._frame(X, reset=True), settings)
        names, only = table.column_names, None
        if self.columns is not None:
            if unknown := [str(name) for name in self.columns if str(name) not in names]:
                raise InputError(f"{unknown[0]} is not a column. {suggestion(unknown[0], names)}")
            only = [names.index(str(name)) for name in self.columns]
        self.filler_ = fit_filler(table, settings, self.random_state or 0, Monitor(), only)
        return self

    def transform(self, X: Any) -> Any:
        """A filled copy. A data frame keeps its index and its dtypes."""
        frame, fills = self._fills(X)
        out = frame.copy()
        for place, (rows, values, _) in fills.items():
            out.isetitem(place, _with_fills(frame.iloc[:, place], rows, values))
        return out if isinstance(X, pd.DataFrame) else out.to_numpy(copy=True)

    def confidence(self, X: Any) -> pd.DataFrame:
        """The chance that each fill is right; NaN for the other cells."""
        frame, fills = self._fills(X)
        out = np.full(frame.shape, np.nan)
        for place, (rows, _, confidence) in fills.items():
            out[rows, place] = confidence
        return pd.DataFrame(out, frame.index, frame.columns)

    def summary(self) -> pd.DataFrame:
        """Each column's kind, its method, and its error on held-out cells."""
        check_is_fitted(self)
        return summarise(self.filler_)

    def save(self, path: str | PathLike[str]) -> None:
        check_is_fitted(self)
        save_filler(self.filler_, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        filler = load_filler(path)
        imputer = cls(filler.settings.method, settings=filler.settings.model_dump(exclude_defaults=True))
        names = [field.name for field in filler.fields]
        imputer.filler_, imputer.n_features_in_ = filler, len(names)
        if names != list(map(str, range(len(names)))):
            imputer.feature_names_in_ = np.array(names, object)
        return imputer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # NumPy would turn a list's NaN into the text "nan" beside other texts.
        cells = np.array(X, object) if isinstance(X, list) and np.asarray(X).dtype.kind == "U" else X
        array = validate_data(self, cells, reset=reset, dtype=None, ensure_all_finite=False)
        return pd.DataFrame(array, dtype=array.dtype if array.dtype.kind in "biuf" else object)

    def _fills(self, X: Any) -> tuple[pd.DataFrame, dict[int, Fills]]:
        check_is_fitted(self)
        frame, filler = self._frame(X, reset=False), self.filler_
        table = _table(frame, filler.settings).rename_columns([field.name for field in filler.fields])
        return frame, filler.fills(table)


def _table(frame: pd.DataFrame, settings: ImputeSettings) -> pa.Table:
    if not settings.missing:
        return widened(arrow_table(frame))
    # Without its markers, a column of objects may be one of numbers.
    marked = (frame.dtypes.to_numpy() == np.dtype(object)) & frame.isin(settings.missing).to_numpy()
    return blank_markers(arrow_table(frame.mask(marked, None)), settings.missing).table


def _with_fills(column: pd.Series, rows: np.ndarray, values: pa.Array) -> pd.Series:
    fills, cells = np.fromiter(values.to_pylist(), object), column.array.copy()
    if isinstance(cells, pd.Categorical):
        cells = cells.add_categories(pd.Index(list(fills)).unique().difference(cells.categories))
    try:
        cells[rows] = fills if column.dtype == object else pd.array(list(fills), cells.dtype)
    except TypeError, ValueError:
        if len(rows) < len(column):
            raise
        return pd.Series(list(fills), column.index)  # pandas guessed a dtype for a column without a value.
    return pd.Series(cells, column.index, cells.dtype)
