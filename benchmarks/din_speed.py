"""From the files to DIN's best validation AUC, each in a new process and an empty folder.

The peer is `benchmarks.din_peer`, timed up to its best check. raysys is `raysys train --until expert`, timed
until the expert is validated and saved. `expert.minutes` doubles until the AUC is reached, and the last
attempt counts. It runs without the items' text, which DIN does not read either, and then with it.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row

TITLES = {
    "files to DIN's best AUC, runs": ["--set", "knowledge.model=none"],
    "the same with the items' text": [],
}


def raysys(data, seconds, more):
    with TemporaryDirectory() as run:
        began, options = time.time(), ["--until", "expert", "--set", f"expert.minutes={seconds / 60}", *more]
        subprocess.run([sys.executable, "-m", "raysys", "train", data, "--out", run, *options], check=True)
        (outcome,) = Path(run).glob("stages/expert-*/outcome.json")
        return outcome.stat().st_mtime - began, json.loads(outcome.read_text())["curve"][-1]["auc"]


def rows(folder, run):
    data = folder / "ml-1m-half"
    command = [sys.executable, "-m", "benchmarks.din_peer", data, str(time.time())]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    theirs, target = max(map(json.loads, lines), key=lambda check: check[1])
    found = []
    for title, options in TITLES.items():
        for budget in (2, 4, 8, 16, 32, 64):
            ours, auc = raysys(data, budget, options)
            if auc >= target:
                break
        accuracy = f"validation AUC {auc:.4f} after {ours:.0f} s, and {target:.4f} after {theirs:.0f} s"
        found.append(Row(title, 1 / ours, "Torch-RecHub", 1 / theirs, 2, accuracy, auc >= target))
    return found
