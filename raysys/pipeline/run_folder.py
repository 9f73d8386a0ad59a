"""The run folder. A stage's output lives under the digest of all that it depends on."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Self

from raysys.errors import InputError
from raysys.files import digest, recover
from raysys.pipeline.display import Display
from raysys.pipeline.locks import locked
from raysys.storage import Location, Place

MARKER = "run.json"
FORMAT_VERSION = 1
# Raise it when a stage's files change in form or meaning. Old stages are then redone; models still load.
STAGE_VERSION = 5
# Git and `ray job submit` both pass over what it names, so neither takes a run along.
IGNORE = ".gitignore"


@dataclass
class RunFolder:
    place: Place
    display: Display
    check_lock: Callable[[], None]
    before_work: Callable[[], object] = lambda: None
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each stage took that was not skipped."""
    used: list[Place] = field(default_factory=list)

    @classmethod
    @contextmanager
    def claim(cls, out: Location, display: Display) -> Iterator[Self]:
        """Lock a new, empty or existing run folder. Any other folder is refused."""
        place = Place.of(out)
        existed, was_run = place.exists(), _is_run(place)
        (place / MARKER if existed else place).check_writable()
        if not place.remote:
            Path(place / "stages").mkdir(parents=True, exist_ok=True)
        if not was_run:
            (place / MARKER).write(
                json.dumps({"raysys_run": True, "format_version": FORMAT_VERSION}).encode()
            )
            (place / IGNORE).write(b"*\n")
        with locked(place / "stages", str(place)) as check:
            run = cls(place, display, check)
            try:
                for folder in () if place.remote else (place, place / "stages"):
                    recover(Path(folder))
                yield run
            finally:
                if not was_run and not run.used:  # The input was refused, so leave nothing behind.
                    check()
                    for name in ("stages", "ray.log", IGNORE, MARKER):
                        (place / name).remove()
                    if not existed and not place.entries():
                        place.remove()

    def stage(
        self,
        name: str,
        inputs: list[object],
        build: Callable[[Path], None],
        finish: Callable[[Place], None] = lambda _: None,
    ) -> Place:
        """The folder of a stage, which `build` fills unless a run with the same inputs already has.

        An earlier stage is named among the inputs by its folder. `finish` has workers add to the folder.
        """
        folder = self._folder(name, inputs)
        if folder.is_whole():
            self.display.say(f"{name}: up to date")
        else:
            self.before_work()
            started = perf_counter()

            def checked(out: Path) -> None:
                build(out)
                self.check_lock()

            with self.display.stage(name), folder.published_together(checked) as draft:
                finish(draft)
                self.check_lock()
            self.checkpoints(name, inputs).remove()
            self.seconds[name] = perf_counter() - started
            self.display.say(f"{name}: done in {self.seconds[name]:.1f} s")
        self.used.append(folder)
        return folder

    def checkpoints(self, name: str, inputs: list[object]) -> Place:
        return self.place / "stages" / ".checkpoints" / self._folder(name, inputs).name

    def prune(self) -> None:
        """Drop what the stages of this run have replaced, and the checkpoints of those."""
        self.check_lock()
        kept = {folder.name for folder in self.used}
        kinds = {name.rpartition("-")[0] for name in kept}
        for folder in (self.place / "stages", self.place / "stages" / ".checkpoints"):
            for name in folder.entries():
                if name.rpartition("-")[0] in kinds and name not in kept:
                    (folder / name).remove()

    def _folder(self, name: str, inputs: list[object]) -> Place:
        key = digest(STAGE_VERSION, [value.name if isinstance(value, Place) else value for value in inputs])
        return self.place / "stages" / f"{name}-{key}"


def _is_run(place: Place) -> bool:
    """False for a place that is free to become one."""
    try:
        if (
            not (place / MARKER).exists()
            and not place.is_file()
            and not place.entries(recursive=place.remote)
        ):
            return False
        marker = json.loads((place / MARKER).read()) if (place / MARKER).exists() else {}
        version = marker["raysys_run"] and marker["format_version"]
    except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError:
        raise InputError(
            f"{place} exists and is not a raysys run, so it was left alone. Choose another --out."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{place} was written by a newer raysys. Upgrade, or choose another --out.")
    return True
