"""Files, folders and locks in a real object store, and a disk that fills up."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

from raysys import Imputer, InputError
from raysys.pipeline import locks
from raysys.storage import Place
from tests import logs
from tests.clusters import on_own_disk
from tests.command import options, raysys

pytestmark = pytest.mark.slow


def publish(place, **files):
    with place.published() as draft:
        (draft / "inner").mkdir(parents=True)
        for name, text in files.items():
            (draft / "inner" / name).write_text(text)


def content(place):
    return {path.name: path.read_text() for path in place.fetch().glob("inner/*")}


@pytest.mark.parametrize("copies", range(7))
def test_a_folder_is_whole_wherever_its_replacement_is_cut_short(bucket, copies, monkeypatch, tmp_path):
    place, old, new = Place.of(bucket) / f"my model {copies}", {"a": "1", "gone": "2"}, {"a": "33", "b": "44"}
    publish(place, **old)
    copy, left = Place._copy, iter(range(copies))

    def failing(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        copy(*arguments)

    with (
        patch.object(Place, "_copy", failing),
        pytest.raises(KeyboardInterrupt) if copies < 6 else nullcontext(),
    ):
        publish(place, **new)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # As on another machine.
    assert content(place) == (old if copies < 3 else new)
    publish(place, c="5")
    assert content(place) == {"c": "5"}


def test_a_lease_keeps_a_second_writer_out_until_it_lapses(bucket, monkeypatch):
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.3)
    monkeypatch.setattr(locks, "LAPSE_SECONDS", 2)
    folder = Place.of(f"{bucket}/locked")
    with locks.locked(folder, "it") as check:
        with pytest.raises(InputError, match="Another raysys"), locks.locked(folder, "it"):
            pass
        check()
    (folder / ".leases" / "of the dead").write(b"")
    began = time.monotonic()
    with locks.locked(folder, "it") as check:
        assert time.monotonic() - began > 1
        monkeypatch.setattr(locks, "RENEW_SECONDS", 60)
        time.sleep(0.6)
        (folder / ".leases").remove()
        with pytest.raises(InputError, match="Another raysys"):
            check()


def test_an_imputer_and_its_tables_live_in_the_store(bucket):
    (Place.of(bucket) / "gappy.csv").write(b"a,b\n" + b"x,1\ny,2\n" * 20 + b"x,\n")
    save = ["--save", f"{bucket}/imputer", "--method", "knn"]
    raysys("impute", f"{bucket}/gappy.csv", "--out", f"{bucket}/filled.csv", *save)
    assert Place.of(f"{bucket}/filled.csv").read().endswith(b"y,2\nx,1\n")
    assert Imputer.load(f"{bucket}/imputer").transform(pd.DataFrame({"a": ["y"], "b": [None]}))["b"][0] == "2"
    with pytest.raises(InputError, match=r"^A URI holds a password"):
        Imputer.load("s3://key:secret@bucket/imputer")
    with pytest.raises(InputError, match="no imputer in s3://bucket/nothing"):
        Imputer.load(f"{bucket}/nothing")


def test_a_full_disk_gives_one_message_and_harms_no_finished_stage(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    train = [
        sys.executable,
        "-m",
        "raysys",
        "train",
        logs.saved(tmp_path, logs.planted()[0])[0],
        "--out",
        disk / "run",
    ]
    train += ["--until", "samples", *options({"ray.shards": 2})]
    # The store fits, so it is a worker that meets the full disk. Then the disk grows.
    script = (
        f'"$@"; echo "status $?" >&2; ls -A {disk}/run/stages >&2; mount -o remount,size=50m {disk} && "$@"'
    )
    said = raysys(*train, program=[*on_own_disk(disk, "900k"), "sh", "-c", script, "sh"]).stderr
    failed, again = said.split("status 1")
    assert "Error: A disk is full" in failed
    assert "Traceback" not in said
    assert "draft" not in again
    assert (again.count("up to date"), again.count("samples: done")) == (2, 1)
    assert not list(Path(disk).iterdir())
