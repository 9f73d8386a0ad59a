"""A small user's project with a finished run, and copies of its model."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import raysys
from raysys.ctr.folder import MANIFEST, Manifest
from tests import logs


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


def trained(root, backbone, workers):
    """One run through every stage."""
    log, items, users = logs.planted()
    log["device"] = np.where(np.arange(len(log)) % 3, "phone", "tv")
    items.loc[7, "title"] = "<script>[bold]Night\x1b[2J"
    model = str(shutil.copytree(backbone, root / "backbone"))
    settings = {
        "data.context": ["device"],
        "knowledge": {"model": model, "dimensions": 8},
        "features": {"recent": 6, "retrieved": 4},
        "expert.epochs": 4,
        "llm": {"model": model, "train_samples": 96, "validation_samples": 33, "cascade": 5, "cache_mib": 8},
        "llm.test_samples": 150,
        "ray": {"workers": workers, "shards": 3},
    }
    project = Project(*logs.saved(root, log, items, users), settings, root / "run")
    project.train(project.run)
    return project


def reweighted(model, folder, weight, change=lambda folder: None):
    """A copy with this weight of the correction, which a random backbone would not earn."""
    manifest = Manifest.open(shutil.copytree(model, folder))
    (folder / MANIFEST).unlink()
    change(folder)
    manifest.model_copy(update={"llm": manifest.llm.model_copy(update={"weight": weight})}).seal(folder)
    return folder


def continued(project, root):
    """The log goes on, with a new user and a new item of a new genre, whose ids sort before all others."""
    log, items = (
        pd.read_csv(project.log, dtype={"item": str}),
        pd.read_csv(project.tables["items"], dtype=str),
    )
    more = log.sample(800, random_state=0).assign(timestamp=log["timestamp"].max() + 600 * np.arange(1, 801))
    more.iloc[:40:4, 0], more.iloc[-200::5, 1], more.iloc[-200::5, 2] = "a", "00", 5
    items.loc[len(items)] = ["00", "Paper Winter", "Western", "9"]
    path, tables = logs.saved(root, pd.concat([log, more]), items)
    return {"log": path, **tables}
