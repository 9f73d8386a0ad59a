import pytest

from docs.settings_page import PAGE, page
from raysys import InputError
from raysys.pipeline.settings import Settings, parse_assignments


def test_later_sources_win(tmp_path):
    (tmp_path / "mine.toml").write_text("seed = 4\n[llm]\nbits = 4\nlora_rank = 2\n")
    settings = Settings.resolve("paper", tmp_path / "mine.toml", {"llm.lora_rank": 3})
    assert (settings.llm.layout, settings.llm.bits, settings.llm.lora_rank) == ("flat", 4, 3)


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("llm.bits=4", 4),
        ("llm.minutes=0.5", 0.5),
        ("llm.anneal=false", False),
        ("llm.revision=123", "123"),
        ("llm.model=7", "7"),
        ("llm.lora_targets=q_proj, v_proj", ["q_proj", "v_proj"]),
        ("data.columns=user=buyer,rating=", {"user": "buyer", "rating": ""}),
        ("ray.cpus=auto", "auto"),
        ("ray.shards=3", 3),
    ],
)
def test_a_typed_value_takes_its_settings_type(assignment, value):
    section, key = assignment.split("=")[0].split(".")
    assert Settings.resolve(overrides=parse_assignments([assignment])).model_dump()[section][key] == value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"preset": "gpus"}, "Did you mean gpu"),
        ({"config": "absent.toml"}, "absent.toml cannot be read"),
        ({"overrides": {"epochs": 1}}, "expert.epochs or llm.epochs"),
        ({"overrides": {"expert.epochs": 0}}, "expert.epochs cannot be 0"),
        ({"overrides": {"expert.engine": "dgl"}}, "expert.architecture=paper"),
    ],
)
def test_a_wrong_setting_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Settings.resolve(**arguments)


def test_the_settings_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "Run python -m docs.settings_page"
