"""The package as users install it, outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from tests.command import options, raysys

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv") or ROOT / ".uv" / "bin" / "uv"
SHORT = {"expert.epochs": 1, "llm.train_samples": 16, "llm.validation_samples": 16}


def call(*command):
    subprocess.run(command, check=True, cwd=ROOT)


def wheel(folder):
    call(UV, "build", "--quiet", "--wheel", "--out-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree, which may have changes or no history."""
    git = ["git", f"--git-dir={folder}", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    call("git", "init", "--quiet", "--bare", folder)
    call(*git, "--work-tree=.", "add", ".")
    call(*git, "--work-tree=.", "commit", "--quiet", "--message=All")
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Both installs work here, so the second opens the first one's run and only scores it anew, on Ray."""
    return tmp_path_factory.mktemp("work")


@pytest.mark.parametrize(("source", "scored", "ray"), [(wheel, 32, {}), (git_url, 16, {"ray.cpus": 1})])
def test_the_demo_runs_with_its_pretrained_models(tmp_path, folder, source, scored, ray):
    call(UV, "venv", "--quiet", tmp_path / "env")
    install = [UV, "pip", "install", "--quiet", "--python", tmp_path / "env", "-c", "constraints.txt"]
    call(*install, source(tmp_path / "source"))
    # Python compiles just the modules that it uses, once.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    done = raysys(
        "demo",
        *options(SHORT | ray | {"llm.test_samples": scored}),
        program=[tmp_path / "env/bin/raysys"],
        cwd=folder,
        env=environment,
    )
    assert "language model - expert" in done.stdout
    rows = pd.read_parquet(folder / "runs/demo/predictions.parquet")
    assert (len(rows), rows["score"].count()) == (9665, scored)
    shutil.rmtree(tmp_path / "env")
