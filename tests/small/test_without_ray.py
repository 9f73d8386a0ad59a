"""A small log trains in the command's own process."""

import sys

import pandas as pd
import pytest

import raysys
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.monitor import OwnMonitor
from tests import command, logs


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return logs.saved(tmp_path_factory.mktemp("log"), logs.planted()[0])[0]


def test_it_imports_no_ray_and_a_rerun_no_torch(log, tmp_path):
    def imported():
        arguments = ["train", log, "--out", tmp_path, "--until", "expert", "--set", "expert.epochs=1"]
        done = command.raysys(*arguments, program=(sys.executable, "-X", "importtime", "-m", "raysys"))
        return {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"ray", "torch"}

    assert [imported(), imported()] == [{"torch"}, set()]


def test_an_interrupted_run_resumes_and_equals_an_undisturbed_one(log, tmp_path, monkeypatch):
    def train(name):
        run = raysys.train(log, tmp_path / name, until="expert", settings={"expert.epochs": 1}, quiet=True)
        return run.metrics["training"]["expert"]["resumed"], pd.read_parquet(run.path / "predictions.parquet")

    def interrupt(self, title, done, *_):
        if done > 1000:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(OwnMonitor, "checkpoint_seconds", 0)
        patch.setattr(OwnMonitor, "progress", interrupt)
        train("stopped")
    (resumed, found), (fresh, expected) = train("stopped"), train("whole")
    assert (resumed, fresh) == (1, 0)
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(("settings", "limit"), [({"ray.shards": 2}, 3000), ({}, 2999)])
def test_a_ray_setting_or_a_large_log_starts_ray(log, tmp_path, monkeypatch, settings, limit):
    monkeypatch.setattr("raysys.pipeline.stages.LARGE_EVENTS", limit)
    monkeypatch.setattr(Cluster, "connect", lambda _: sys.exit("Ray"))
    with pytest.raises(SystemExit, match="Ray"):
        raysys.train(log, tmp_path, until="samples", settings=settings, quiet=True)
