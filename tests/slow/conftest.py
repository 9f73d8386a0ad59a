import pytest

from raysys.pipeline.cluster import private_ray
from tests import clusters, projects


@pytest.fixture(scope="session")
def project(backbone, tmp_path_factory):
    with private_ray():
        return projects.trained(tmp_path_factory.mktemp("project"), backbone("llama"), workers=1)


@pytest.fixture(scope="session")
def longer(project, tmp_path_factory):
    """The project's log, gone on."""
    return projects.continued(project, tmp_path_factory.mktemp("longer"))


@pytest.fixture(scope="session")
def retrained(project, longer, tmp_path_factory):
    return project.train(tmp_path_factory.mktemp("retrained"), start_from=project.run, refit=True, **longer)


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    with clusters.object_store(tmp_path_factory.mktemp("store")) as bucket:
        yield bucket
