"""The imputer's error beside scikit-learn's and miceforest's, with 10% of cells missing.

Usage: python -m benchmarks.impute_accuracy FOLDER [TABLE ...]

The peers take only numbers. They get standardised numbers and one-hot categories, and their fills are
rounded as raysys rounds its own. For genres they also get the titles' 100 commonest words.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks.impute_tables import TABLES, is_name, load, mean_error, punched
from raysys import Imputer

SHARE = 0.1
# The peers' time grows fast with the rows.
MAX_ROWS = 10_000


def encoded(gappy):
    blocks = {}
    for name, column in gappy.items():
        if name == "title":
            blocks[name] = pd.DataFrame(
                CountVectorizer(max_features=100, binary=True).fit_transform(column).toarray()
            )
        elif is_name(column):
            continue
        elif pd.api.types.is_string_dtype(column):
            blocks[name] = column.str.get_dummies().astype(float).mask(column.isna(), axis=0)
        else:
            blocks[name] = ((column - column.mean()) / column.std()).to_frame()
    return pd.concat(blocks, axis=1).astype(float)


def decoded(gappy, numbers):
    out = gappy.copy()
    for name in gappy.columns[gappy.isna().any()]:
        column, block = gappy[name], numbers[name]
        if name == "genres":
            kept = block.ge(block.max(axis=1).clip(upper=0.25), axis=0)
            fills = kept.apply(lambda row: "|".join(row.index[row]), axis=1)
        elif pd.api.types.is_string_dtype(column):
            fills = block.idxmax(axis=1)
        else:
            fills = (block.iloc[:, 0] * column.std() + column.mean()).clip(column.min(), column.max())
            fills = fills.round() if column.dtype == float and (column.dropna() % 1 == 0).all() else fills
        out[name] = column.where(column.notna(), fills)
    return out


def by_sklearn(make, gappy):
    numbers = encoded(gappy)
    return decoded(gappy, pd.DataFrame(make().fit_transform(numbers.to_numpy()), columns=numbers.columns))


def by_miceforest(gappy):
    """With mean matching off, which gives its lowest error. It takes categories as they are."""
    from miceforest import ImputationKernel

    numbers = encoded(gappy)
    names = [
        name for name in gappy if name != "genres" and not is_name(gappy[name]) and gappy[name].dtype == "str"
    ]
    rest = numbers.drop(columns=names, level=0)
    table = pd.concat([rest, gappy[names].astype("category")], axis=1)
    table.columns = [f"c{place}" for place in range(table.shape[1])]
    kernel = ImputationKernel(table, mean_match_candidates=0, random_state=0)
    kernel.mice(2)
    done = kernel.complete_data()
    numbers[rest.columns] = done.iloc[:, : rest.shape[1]].to_numpy()
    fills = {name: done.iloc[:, rest.shape[1] + at].astype("str") for at, name in enumerate(names)}
    return decoded(gappy.assign(**fills), numbers)


def by_raysys(method, gappy):
    return Imputer(method, columns=list(gappy.columns[gappy.isna().any()])).fit_transform(gappy)


def main(folder: str, *names: str) -> None:
    for name in names or TABLES:
        truth = load(name, folder)
        truth = truth.sample(min(len(truth), MAX_ROWS), random_state=0).reset_index(drop=True)
        ours = ["auto", *(["llm", "trees", "knn", "iterative", "mean"] if name == "genres" else [])]
        contenders = {method: partial(by_raysys, method) for method in ours} | {
            "KNNImputer": partial(by_sklearn, KNNImputer),
            "IterativeImputer": partial(
                by_sklearn, partial(IterativeImputer, max_iter=5, skip_complete=True)
            ),
            "miceforest": by_miceforest,
        }
        tables = [punched(truth, SHARE, seed) for seed in range(3 if len(truth) < 1000 else 1)]
        for method, fill in contenders.items():
            started = time.perf_counter()
            error = np.mean([mean_error(truth, gappy, fill(gappy)) for gappy in tables])
            seconds = (time.perf_counter() - started) / len(tables)
            print(f"{name:9} {truth.shape!s:12} {method:17} {error:.4f} {seconds:7.1f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
