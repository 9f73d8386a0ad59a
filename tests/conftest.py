from functools import cache, partial

import pytest
from hypothesis import settings

from tests import logs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The folder of a tiny model of some architecture."""
    from tests.backbones import save_backbone

    return cache(lambda architecture: save_backbone(architecture, tmp_path_factory.mktemp(architecture)))


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return partial(logs.build, tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="session")
def built(build):
    return build(*logs.planted())


@pytest.fixture(scope="session")
def expert(built):
    from raysys.expert.settings import ExpertSettings
    from raysys.expert.training import train_expert
    from raysys.training.monitor import Monitor

    train, validation, _ = built.splits()
    return train_expert(built.store, train, validation, ExpertSettings(epochs=4), 0, Monitor())[0]
