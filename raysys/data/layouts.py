"""Published datasets. Adding one is adding an entry to `LAYOUTS`."""

from dataclasses import dataclass, field

from raysys.data.schema import Kind
from raysys.data.text import Dialect


@dataclass(frozen=True)
class Sheet:
    """One file of a layout."""

    file: str
    dialect: Dialect = field(default_factory=Dialect)
    columns: dict[str, str] = field(default_factory=dict)
    """The columns to make, as SQL with the file's headers in braces. Empty keeps the file's own."""


@dataclass(frozen=True)
class Archive:
    url: str
    checksum: str


@dataclass(frozen=True)
class Layout:
    name: str
    log: Sheet
    items: Sheet
    kinds: dict[str, Kind]
    users: Sheet | None = None
    positive_above: float = 3
    catalogued_only: bool = False
    """Whether events of items outside the catalog are left out."""
    archives: dict[str, Archive] = field(default_factory=dict)
    """The datasets in this layout that can be downloaded, by name."""


def headless(separator: str, *names: str) -> Dialect:
    return Dialect(names=names, separator=separator, quote="")


GROUPLENS = "https://files.grouplens.org/datasets/movielens"
RATINGS = ("user", "item", "rating", "timestamp")
MOVIES = {
    "id": "{movieId}",
    "title": "{title}",
    "year": r"regexp_extract({title}, '.*\(([0-9][0-9][0-9][0-9])[^a-z()]*\)', 1)",
    "genres": "nullif({genres}, '(no genres listed)')",
}
MOVIE_KINDS: dict[str, Kind] = {"year": "number", "genres": "multi"}
VIEWER_KINDS: dict[str, Kind] = dict.fromkeys(["gender", "age", "occupation", "zip"], "category")
GENRES_100K = (
    "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama", "Fantasy",
    "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western",
)  # fmt: skip
FLAGGED_GENRES = ", ".join(f"CASE {{{genre}}} WHEN '1' THEN $${genre}$$ END" for genre in GENRES_100K)
BOOK_CROSSING = Dialect(separator=";", escape="\\")

DEMO = Layout("MovieLens sample", Sheet("ratings.parquet"), Sheet("movies.parquet"), MOVIE_KINDS)

LAYOUTS = [
    Layout(
        "MovieLens 100K",
        log=Sheet("u.data", headless("\t", *RATINGS)),
        items=Sheet(
            "u.item",
            headless("|", "movieId", "title", "released", "video", "url", "unknown", *GENRES_100K),
            MOVIES | {"genres": f"concat_ws('|', {FLAGGED_GENRES})"},
        ),
        users=Sheet("u.user", headless("|", "id", "age", "gender", "occupation", "zip")),
        kinds=MOVIE_KINDS | VIEWER_KINDS | {"age": "number"},
    ),
    Layout(
        "MovieLens 1M",
        log=Sheet("ratings.dat", headless("::", *RATINGS)),
        items=Sheet("movies.dat", headless("::", "movieId", "title", "genres"), MOVIES),
        users=Sheet("users.dat", headless("::", "id", "gender", "age", "occupation", "zip")),
        kinds=MOVIE_KINDS | VIEWER_KINDS,
        archives={"ml-1m": Archive(f"{GROUPLENS}/ml-1m.zip", "md5:c4d9eecfca2ab87c1945afe126590906")},
    ),
    Layout(
        "MovieLens 25M or latest",
        log=Sheet("ratings.csv"),
        items=Sheet("movies.csv", columns=MOVIES),
        kinds=MOVIE_KINDS,
        archives={"ml-25m": Archive(f"{GROUPLENS}/ml-25m.zip", "md5:6b51fb2759a8657d3bfcbfc42b592ada")},
    ),
    Layout(
        "Book-Crossing",
        log=Sheet("BX-Book-Ratings.csv", BOOK_CROSSING),
        items=Sheet(
            "BX-Books.csv",
            BOOK_CROSSING,
            {
                "id": "{ISBN}",
                "title": "{Book-Title}",
                "author": "{Book-Author}",
                "year": "nullif({Year-Of-Publication}, '0')",
                "publisher": "{Publisher}",
            },
        ),
        users=Sheet(
            "BX-Users.csv",
            BOOK_CROSSING,
            {"id": "{User-ID}", "location": "replace({Location}, ',', '|')", "age": "{Age}"},
        ),
        kinds={
            "author": "category",
            "publisher": "category",
            "year": "number",
            "location": "multi",
            "age": "number",
        },
        positive_above=4,
        catalogued_only=True,
        archives={
            "book-crossing": Archive(
                "http://www2.informatik.uni-freiburg.de/~cziegler/BX/BX-CSV-Dump.zip",
                "md5:37d647ee9e18ba134ea6d78ee4fe5292",
            )
        },
    ),
]
