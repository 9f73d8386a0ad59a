import pytest

import raysys
from raysys.pipeline.cluster import private_ray
from tests import projects


@pytest.fixture(scope="package")
def ray():
    with private_ray():
        yield


@pytest.fixture(scope="package")
def project(ray, backbone, tmp_path_factory):
    return projects.trained(tmp_path_factory.mktemp("project"), backbone("llama"), workers=2)


@pytest.fixture(scope="package")
def model(project, tmp_path_factory):
    return projects.reweighted(project.run / "model", tmp_path_factory.mktemp("moved") / "my model", 30.0)


@pytest.fixture(scope="package")
def predictor(model):
    return raysys.Predictor.load(model)
