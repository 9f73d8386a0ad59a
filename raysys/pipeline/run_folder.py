"""The run folder. A stage's output lives under the digest of all that it depends on."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Self

from filelock import FileLock, Timeout

from raysys.errors import InputError
from raysys.files import digest, published, remove
from raysys.pipeline.display import Display

MARKER = "run.json"
FORMAT_VERSION = 1
# Raise it when a stage's files change in form or meaning. Old stages are then redone; models still load.
STAGE_VERSION = 2


@dataclass
class RunFolder:
    path: Path
    display: Display
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each stage took that was not skipped."""
    used: list[Path] = field(default_factory=list)

    @classmethod
    @contextmanager
    def claim(cls, out: str | Path, display: Display) -> Iterator[Self]:
        """Lock a new, empty or existing run folder. Any other folder is refused."""
        path = Path(out).expanduser().resolve()
        _check(path, out)
        existed, was_run = path.exists(), (path / MARKER).exists()
        try:
            (path / "stages").mkdir(parents=True, exist_ok=True)
            if not was_run:
                (path / MARKER).write_text(json.dumps({"raysys_run": True, "format_version": FORMAT_VERSION}))
            lock = FileLock(path / "stages" / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another raysys is writing to {out}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error.strerror}. Choose another --out.") from None
        run = cls(path, display)
        try:
            with lock:
                for draft in [*path.glob(".draft-*"), *path.glob("stages/.draft-*")]:
                    remove(draft)
                yield run
        finally:
            if not was_run and not run.used:  # The input was refused, so leave nothing behind.
                for made in [path / "stages", path / MARKER] if existed else [path]:
                    remove(made)

    def stage(self, name: str, inputs: list[object], build: Callable[[Path], None]) -> Path:
        """The folder of a stage, which `build` fills unless a run with the same inputs already has.

        An earlier stage is named among the inputs by its folder.
        """
        key = digest(STAGE_VERSION, [value.name if isinstance(value, Path) else value for value in inputs])
        folder = self.path / "stages" / f"{name}-{key}"
        if folder.is_dir():
            self.display.say(f"{name}: up to date")
        else:
            started = perf_counter()
            with self.display.stage(name), published(folder) as draft:
                draft.mkdir()
                build(draft)
            self.seconds[name] = perf_counter() - started
            self.display.say(f"{name}: done in {self.seconds[name]:.1f} s")
        self.used.append(folder)
        return folder

    def prune(self) -> None:
        """Drop what the stages of this run have replaced."""
        for folder in self.used:
            for other in folder.parent.glob(f"{folder.name.rsplit('-', 1)[0]}-*"):
                if other != folder:
                    remove(other)


def _check(path: Path, out: str | Path) -> None:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        marker = json.loads((path / MARKER).read_bytes())
        version = marker["raysys_run"] and marker["format_version"]
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(
            f"{out} exists and is not a raysys run, so it was left alone. Choose another --out."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{out} was written by a newer raysys. Upgrade, or choose another --out.")
