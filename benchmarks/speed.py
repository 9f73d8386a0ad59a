"""Each row of the speed table beside its peer. Usage: python -m benchmarks.speed FOLDER RUN [NAME ...]

FOLDER holds ml-1m-half/ and adult/. RUN is trained on the first as far as the expert, if it is not yet.
NAMEs choose among llm, expert, din, impute and retrieval; the module NAME_speed describes each. The status
is 1 if a ratio is missed, or a peer is the more accurate.
"""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import machine

NAMES = ("llm", "expert", "din", "impute", "retrieval")


def main(folder: str, run: str, *names: str) -> None:
    if not Path(run, "model").exists():
        command = ["raysys", "train", Path(folder, "ml-1m-half"), "--out", run, "--until", "expert"]
        subprocess.run([sys.executable, "-m", *command], check=True)
    print(machine())
    rows = [
        row
        for name in names or NAMES
        for row in import_module(f"benchmarks.{name}_speed").rows(Path(folder), run)
    ]
    print("\n| work | raysys | best peer | ratio | at least | accuracy, ours first |", *rows, sep="\n")
    sys.exit(not all(row.holds for row in rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
