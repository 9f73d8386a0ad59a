import pyarrow as pa

from raysys.data.schema import Column
from raysys.features.vocabulary import Field

DEVICE = Column(name="device", kind="category")


def tokens(field, *cells):
    return field.encode(pa.chunked_array([cells]), 1)[:, 0].tolist()


def test_a_category_is_the_same_in_any_letter_case():
    field = Field.fit(DEVICE, pa.chunked_array([["TV", "tv", "Tv", "Phone", "phone", "watch"]]))
    assert tokens(field, "tV", "PHONE", "watch", None) == [2, 3, 1, 1]


def test_stored_values_may_have_capitals():
    assert tokens(Field(column=DEVICE, values=["TV", "Phone", "tv"]), "TV", "phone", "tv") == [2, 3, 4]
