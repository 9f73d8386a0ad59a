import pytest

from raysys.data.schema import Split
from raysys.errors import InputError


@pytest.fixture
def labelled(write):
    return lambda header, values: write(
        [["user", "item", "time", header], *([n % 2, n, n, value] for n, value in enumerate(values))]
    )


@pytest.mark.parametrize(
    ("header", "values", "settings", "feedback", "ratings"),
    [
        ("rating", [3.5, 3, 0.5, 5], {}, "ratings", [3.5, 3, 0.5, 5]),
        ("stars", [8, 7, 0, 10], {"positive_above": 7}, "ratings", [8, 7, 0, 10]),
        ("click", [1, 0, 0, 1], {}, "clicks", [1, 0, 0, 1]),
        ("Clicked", ["TRUE", "false", "no", "Yes"], {}, "clicks", [1, 0, 0, 1]),
        ("bought", [1, 0, 0, 1], {"columns": {"rating": "bought"}}, "clicks", [1, 0, 0, 1]),
    ],
)
def test_labels(labelled, prepared, header, values, settings, feedback, ratings):
    result = prepared(labelled(header, values), **settings)
    assert result.events("label", "rating") == list(zip([1, 0, 0, 1], ratings, strict=True))
    assert (result.summary.columns.feedback, result.summary.positive_rate) == (feedback, 0.5)


@pytest.mark.parametrize(
    ("header", "values", "settings", "message"),
    [
        ("rating", [1, 10, 5], {}, "runs from 1 to 10.*--positive-above"),
        ("rating", [4, 5, 4], {}, "Every interaction .* is positive"),
        ("click", [0] * 9 + [1], {}, "Every training sample .* is negative"),
        ("click", [0, 1, 0], {"context": ["click"]}, "gives the label"),
        ("click", [0, 1, 0], {"context": ["clock"]}, "no column clock.*Did you mean click"),
        ("click", [0, 1, 0], {"positive": ["buy"]}, "needs an event column"),
        ("event", ["view", "click", "view"], {}, "holds click, view.*--positive"),
        ("event", ["view", "click", "view"], {"positive": ["clck"]}, "Did you mean click"),
    ],
)
def test_refusals(labelled, prepared, header, values, settings, message):
    with pytest.raises(InputError, match=message):
        prepared(labelled(header, values), **settings)


def test_a_column_that_may_be_the_label_is_pointed_out(labelled, prepared):
    summary = prepared(labelled("outcome", [0, 1, 1, 0])).summary
    assert (summary.columns.feedback, summary.ignored) == ("positives", ["outcome"])
    assert any("If one of outcome is the label" in note for note in summary.notes)


def test_an_impression_is_labelled_by_a_later_event_of_its_request(write, prepared):
    log = write("""user,item,request,event,time,position
a,x,r1,view,1,1
a,y,r1,view,1,2
a,x,r1,Click,2,
a,x,r1,cart,3,
a,x,r1,purchase,4,
a,x,r2,view,5,3
b,y,r3,view,6,4
b,z,r3,click,7,
c,x,r4,view,8,5
""")
    result = prepared(log, positive=["click", "purchase"], context=["position"])
    assert result.events("user", "item", "label", "rating", "horizon", "split") == [
        ("a", "x", 1, 0, 0, Split.TRAIN),
        ("a", "y", 0, 0, 0, Split.TRAIN),
        ("a", "x", 1, 1, 2, Split.REACTION),
        ("a", "x", 0, 0, 3, Split.TRAIN),
        ("b", "y", 0, 0, 4, Split.VALIDATION),
        ("b", "z", 1, 1, 4, Split.REACTION),
        ("c", "x", 0, 0, 6, Split.TEST),
    ]
    assert [row["column:position"] for row in result.rows("context")] == [1, 2, 1, 3, 4, None, 5]
    assert result.summary.problems == {"positives_without_impression": 1}


def test_without_requests_the_latest_impression_takes_the_credit(write, prepared):
    log = write("user,item,event,time\na,x,view,1\na,x,view,2\na,x,click,3\na,x,view,4\na,y,view,5\n")
    events = prepared(log, positive=["click"]).events("label", "split")
    assert [label for label, split in events if split != Split.REACTION] == [0, 1, 0, 0]


def test_a_click_without_a_request_goes_to_the_latest_impression(write, prepared):
    views = "".join(f"a,x,r{n},view,{2 * n},3\n" for n in range(10))
    log = write(f"user,item,request,event,time,position\n{views}a,x,,click,5,\n")
    events = prepared(log, positive=["click"], context=["position"]).events("label", "split")
    assert [label for label, split in events if split != Split.REACTION] == [0, 0, 1, *[0] * 7]
