import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import raysys
from raysys.ctr.folder import MANIFEST, Manifest
from raysys.pipeline.cluster import private_ray
from tests import logs


@pytest.fixture(scope="package")
def ray():
    with private_ray():
        yield


@dataclass
class Project:
    """A user's files, and how they train on them."""

    log: str
    tables: dict
    settings: dict
    run: Path

    def train(self, out, changes=None, log=None, **options):
        settings = self.settings | (changes or {})
        return raysys.train(log or self.log, out, settings=settings, quiet=True, **self.tables | options)

    def copy(self, folder):
        return shutil.copytree(self.run, folder / "run")


@pytest.fixture(scope="package")
def project(ray, backbone, tmp_path_factory):
    """One run through every stage, on two workers."""
    root = tmp_path_factory.mktemp("project")
    log, items, users = logs.planted()
    log["device"] = np.where(np.arange(len(log)) % 3, "phone", "tv")
    items.loc[7, "title"] = "<script>[bold]Night\x1b[2J"
    model = str(shutil.copytree(backbone("llama"), root / "backbone"))
    settings = {
        "data.context": ["device"],
        "knowledge": {"model": model, "dimensions": 8},
        "features": {"recent": 6, "retrieved": 4},
        "expert.epochs": 4,
        "llm": {"model": model, "train_samples": 96, "validation_samples": 33, "cascade": 5},
        "llm.test_samples": 150,
        "ray": {"workers": 2, "shards": 3},
    }
    project = Project(*logs.saved(root, log, items, users), settings, root / "run")
    project.train(project.run)
    return project


@pytest.fixture(scope="package")
def model(project, tmp_path_factory):
    """The run's model with a large correction, which a random backbone would not earn."""
    folder = shutil.copytree(project.run / "model", tmp_path_factory.mktemp("moved") / "my model")
    manifest = Manifest.open(folder)
    (folder / MANIFEST).unlink()
    manifest.model_copy(update={"llm": manifest.llm.model_copy(update={"weight": 30.0})}).seal(folder)
    return folder


@pytest.fixture(scope="package")
def predictor(model):
    return raysys.Predictor.load(model)
