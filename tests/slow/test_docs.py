"""The manual's commands and Python, as typed, on a small shop with tiny models."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

from raysys.cli.main import app
from raysys.pipeline.settings import Settings
from tests import logs

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("data", "training", "scoring", "comparing", "imputing")),
]
# These need a download or hours, or run until stopped. Other tests cover them, and here they are only parsed.
TOO_LONG = re.compile(r"raysys serve|ml-1m|--models all")


def examples(page):
    text = (ROOT / page).read_text("utf-8").replace("\\\n", "")
    for language, block in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", text):
        yield from [block] if language == "python" else re.findall(r"(?m)^raysys .*", block)


def words(command):
    return shlex.split(command.replace("$GPT2", ""), comments=True)[1:]


@pytest.fixture
def shop(tmp_path, monkeypatch, backbone):
    log, items, users = logs.planted(items=300)
    log["user"], users["user"] = log["user"].str[1:], users["user"].str[1:]
    log["item"], items["item"] = log["item"].astype(int), items["item"].astype(int)
    table = items.drop(columns="title").assign(clicked=items["price"] % 2)
    table = table.mask(np.arange(300)[:, None] % 10 == [-1, 1, 2, -1])
    files = {
        "log": log[:2700],
        "later": log[2700:].assign(old_score=0.5),
        "today": log[2700:],
        "items": items,
        "users": users,
        "new-items": items[:1].assign(item=999),
        "new-users": users[:1].assign(user=999),
        "pairs": log[["user", "item"]][:20],
        "table": table,
        "new-rows": table[:3],
    }
    for name, frame in files.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    model, resolve = backbone("llama"), Settings.resolve
    tiny = {
        "knowledge.model": model,
        "expert.epochs": 1,
        "llm": {"model": model, "validation_samples": 16, "test_samples": 16},
        "compare.epochs": 1,
        "study": {"seeds": 1, "rows": 300, "methods": ["none", "mean"]},
    }
    monkeypatch.setattr(
        Settings,
        "resolve",
        lambda preset="cpu", config=None, overrides=(): resolve(preset, config, tiny | dict(overrides or {})),
    )
    monkeypatch.chdir(tmp_path)
    return {"frame": table}


def test_the_examples_run(shop):
    found = [example for page in PAGES for example in examples(page) if not TOO_LONG.search(example)]
    for example in found:
        if example.startswith("raysys "):
            assert not app(words(example), standalone_mode=False), example
        else:
            exec(example, dict(shop))
    assert len(found) > 20
    assert len(pd.read_csv("scores.csv")["score"].dropna()) == 20
    assert not pd.read_csv("filled.csv").isna().any(axis=None)
    assert Path("runs/shop/compare.parquet").exists()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_command_module_and_link_exists(page):
    for example in filter(re.compile("raysys ").match, examples(page)):
        command, rest = get_command(app), words(example)
        while hasattr(command, "commands"):
            command = command.commands[rest.pop(0)]
        assert command.make_context("raysys", rest).params
    text = page.read_text("utf-8")
    for module in re.findall(r"python -m ((?:benchmarks|jobs|docs)\.\w+)", text):
        assert (ROOT / f"{module.replace('.', '/')}.py").exists()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", line).replace(" ", "-").lower() for line in headings]
