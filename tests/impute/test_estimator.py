"""One contract for every method."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

from raysys import Imputer, InputError
from tests.logs import WORDS

METHODS = ["auto", "llm", "zero", "mean", "knn", "iterative", "trees"]


def shop(rows=300, seed=0):
    """Every other column follows from `kind`."""
    random = np.random.default_rng(seed)
    kind = random.integers(3, size=rows)
    return pd.DataFrame(
        {
            "kind": np.array(["NA", "None", "a, b is c"])[kind],
            "unit price": (10 * kind + random.normal(size=rows)).round(2),
            "count": pd.array(30 * kind + random.integers(9, size=rows), "Int64"),
            "sold": pd.array(kind == 1, "boolean"),
            "day": pd.to_datetime(100 * kind + random.integers(9, size=rows), unit="D", utc=True),
            "tags": np.array(["x|y", "y", "x|z"])[kind],
            "code": np.array(["007", "7", "070"])[kind],
        },
        index=random.permutation(rows) + 1000,
    )


def punched(frame, share=0.15, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def assert_only_holes_changed(before, after):
    assert list(after.dtypes.items()) == list(before.dtypes.items())
    pd.testing.assert_frame_equal(after.mask(before.isna()), before.mask(before.isna()), check_exact=True)


@pytest.fixture(scope="module")
def make(backbone):
    def make(method, architecture="llama", **settings):
        own = {"model": backbone(architecture), "precision": "float32", "learning_rate": 1e-2, "epochs": 2}
        return Imputer(method, settings=own | settings)

    return make


@pytest.fixture(scope="module", params=METHODS)
def fitted(request, make):
    return make(request.param).fit(punched(shop()))


def test_only_missing_cells_change(fitted):
    gappy = punched(shop(seed=1))
    filled = fitted.transform(gappy)
    assert_only_holes_changed(gappy, filled)
    assert filled.notna().all(axis=None)
    assert gappy.equals(punched(shop(seed=1)))
    for name in ("kind", "code"):
        assert set(filled[name]) == set(shop()[name])


def test_the_signal_is_learned_and_the_confidence_is_fair(fitted):
    truth = shop(seed=1)
    gappy = punched(truth)
    filled, confidence = fitted.transform(gappy), fitted.confidence(gappy)
    assert confidence.notna().equals(gappy.isna())
    right = (filled == truth).where(gappy.isna())[["kind", "sold", "code"]].astype(float).mean(axis=None)
    assert confidence[["kind", "sold", "code"]].mean(axis=None) == pytest.approx(right, abs=0.12)
    learns = fitted.method not in ("zero", "mean")
    assert (right > 0.9) == learns
    assert (filled["unit price"].sub(truth["unit price"]).abs().mean() < 0.5) == learns
    assert ((filled["tags"] == truth["tags"]).mean() > 0.98) == learns


def test_a_rows_fill_does_not_depend_on_the_other_rows(fitted):
    gappy = punched(shop(8, seed=2), 0.4)
    alone = pd.concat([fitted.transform(gappy[row : row + 1]) for row in range(8)])
    pd.testing.assert_frame_equal(alone, fitted.transform(gappy), atol=0.011)


def test_a_saved_imputer_gives_the_same_fills(fitted, tmp_path):
    fitted.save(tmp_path / "first")
    loaded, gappy = Imputer.load((tmp_path / "first").rename(tmp_path / "moved")), punched(shop(40, seed=3))
    pd.testing.assert_frame_equal(loaded.transform(gappy), fitted.transform(gappy), check_exact=True)
    pd.testing.assert_frame_equal(loaded.summary(), fitted.summary())


def test_new_categories_and_columns_without_a_value(fitted):
    row = pd.DataFrame([dict.fromkeys(shop().columns, np.nan) | {"code": "new", "tags": "q|x"}])
    filled = fitted.transform(row).iloc[0]
    assert filled.notna().all()
    assert (filled["code"], filled["tags"]) == ("new", "q|x")
    assert filled["kind"] in set(shop()["kind"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [2, 11])
def test_a_tiny_table_with_no_complete_row_and_an_empty_column(make, method, rows):
    gappy = shop(rows).mask(np.arange(7) == np.arange(rows)[:, None] % 7).assign(nothing=np.nan)
    imputer = make(method, epochs=1)
    filled = imputer.fit_transform(gappy)
    assert_only_holes_changed(gappy, filled)
    assert list(filled.columns[filled.isna().any()]) == ["nothing"]
    assert imputer.summary().iloc[-1][["column", "kind"]].tolist() == ["nothing", "empty"]


TEXTS = st.sampled_from(
    ["007", "1.50", "NA", "None", "?", "", " a ", "a|b", "=1+1", "'\"", "é\n", "2024-01-31"]
)
NUMBERS = st.integers(-99, 99)
COLUMNS = [
    *((TEXTS, dtype) for dtype in (object, "str", "string", "category", pd.ArrowDtype(pa.large_string()))),
    *((NUMBERS, dtype) for dtype in ("float32", "Int8", "Float64", "int64[pyarrow]", "category", object)),
    (st.floats(-1e12, 1e12), "float64"),
    (st.integers(2**60, 2**62), "Int64"),
    *((st.booleans(), dtype) for dtype in ("boolean", "bool[pyarrow]", object)),
    *(
        (st.datetimes(dt.datetime(1990, 1, 1), dt.datetime(2030, 1, 1)), f"M8[{unit}]")
        for unit in ("us", "ns")
    ),
    (st.dates(dt.date(1990, 1, 1), dt.date(2030, 1, 1)), object),
    (NUMBERS.map(lambda n: Decimal(n) / 4), object),
    (st.lists(st.sampled_from("abc"), min_size=1, max_size=2), object),
]


@pytest.mark.parametrize(("cells", "dtype"), COLUMNS, ids=[str(dtype) for _, dtype in COLUMNS])
@given(data=st.data())
def test_any_dtype_keeps_its_cells(cells, dtype, data):
    values = data.draw(st.lists(cells | st.none(), min_size=1, max_size=14))
    frame = pd.DataFrame({"a is b, c": pd.Series(values, dtype=dtype), "n": range(len(values))})
    frame.index = [5] * len(values)
    filled = Imputer("knn").fit_transform(frame)
    assert_only_holes_changed(frame, filled)
    if any(value not in (None, "") for value in values):
        assert filled.notna().all(axis=None)


def test_markers_among_numbers_and_columns_that_cannot_be_read():
    periods, bins = pd.PeriodIndex(["2024-01", None, None], freq="M"), pd.cut([1, np.nan, 2], 2)
    frame = pd.DataFrame({"a": [2, "?", 2], "b": [4, -999, 4], "period": periods, "bin": bins})
    filled = Imputer("mean", missing=["?", "-999"]).fit_transform(frame)
    pd.testing.assert_frame_equal(filled, frame.assign(a=pd.Series([2] * 3, dtype=object), b=4))


def test_a_column_with_thousands_of_values_follows_from_its_key():
    key = np.random.default_rng(0).integers(3000, size=18_000)
    truth = pd.DataFrame({"zip": [f"Z{n}" for n in key], "city": [f"C{n * 7 % 3000}" for n in key]})
    gappy = truth.assign(city=truth["city"].mask(np.arange(len(key)) % 20 == 0))
    assert (Imputer(columns=["city"]).fit_transform(gappy) == truth)["city"][::20].mean() > 0.95


@pytest.mark.parametrize("architecture", ["gpt2", "lfm2"])
def test_many_columns_and_long_texts_are_all_filled(make, architecture):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(3, size=(11, 40))).add_prefix("c")
    frame["note"] = [" ".join(random.choice(WORDS, 900)) for _ in range(11)]
    gappy = punched(frame, 0.2)
    gappy.loc[:1, "note"] = None
    imputer = make("llm", architecture, epochs=1, lora_targets=["q_proj"] * (architecture == "lfm2"))
    filled = imputer.fit_transform(gappy)
    assert imputer.filler_.language.masked == (architecture == "gpt2")
    assert filled.notna().all(axis=None)
    written = filled["note"][gappy["note"].isna()]
    assert not set(written) & set(frame["note"])
    assert not written.str.match("[-=+@]").any()


def test_auto_spends_the_language_model_only_where_there_is_text(make):
    assert Imputer(settings={"model": "no/such/model"}).fit(punched(shop())).filler_.language is None
    random = np.random.default_rng(0)
    words = random.integers(10, size=(400, 3))
    titles = pd.DataFrame(
        {"title": [" ".join(WORDS[n] for n in row) for row in words], "shelf": random.choice(list("ab"), 400)}
    )
    with pytest.raises(InputError, match=r"impute\.model"):
        Imputer(settings={"model": "no/such/model"}).fit(titles)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "impute.method cannot be 'magic'"),
        ({"kinds": {"prize": "number"}}, "prize, which is not a column"),
        ({"columns": ["cod"]}, "Did you mean code"),
        ({"settings": {"epoch": 1}}, "Did you mean epochs"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Imputer(**options).fit(shop(20))


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "mine").write_text("x")
    with pytest.raises(InputError, match="left alone"):
        Imputer("mean").fit(shop(20)).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


@parametrize_with_checks([Imputer()])
def test_scikit_learns_checks(estimator, check):
    assert check(estimator) is None
