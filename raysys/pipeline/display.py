"""Progress for a person: bars on a terminal, and a plain line now and then in a log."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

LOG_SECONDS = 15


class Display:
    def __init__(self, *, quiet: bool = False) -> None:
        self.console = Console(file=sys.stderr, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.listener: Callable[[str, Mapping[str, float]], None] | None = None
        self._bar: Progress | None = None
        self._title, self._start, self._logged = "", (0.0, 0), 0.0

    def say(self, message: str) -> None:
        self.console.print(message, soft_wrap=True)

    @contextmanager
    def detached(self) -> Iterator[None]:
        """Keep writing to where standard error leads now, while that is redirected to Ray's log."""
        stream = self.console.file
        if stream is not sys.__stderr__:  # A notebook's or a test's stream is not the descriptor.
            yield
            return
        with os.fdopen(os.dup(2), "w", encoding=self.console.encoding, errors="replace") as copy:
            self.console.file = copy
            try:
                yield
            finally:
                self.console.file = stream

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(20),
            TextColumn("{task.fields[text]}"),
        )
        self._title, self._logged = "", monotonic()
        self._bar = Progress(
            *columns,
            console=self.console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self.console.is_terminal,
        )
        with self._bar:
            self._bar.add_task(name, total=None, text="")
            yield

    def progress(
        self, title: str, done: int, total: int, note: str = "", figures: Mapping[str, float] | None = None
    ) -> None:
        now, figures = monotonic(), {"progress": done / (total or 1), **(figures or {})}
        # The rate counts from the first result, since loading a model comes before that.
        if title != self._title or not self._start[1]:
            self._title, self._start = title, (now, done)
        parts = [f"{done:,}/{total:,}"]
        if done > self._start[1] and now > self._start[0]:
            rate = figures["rows_per_second"] = (done - self._start[1]) / (now - self._start[0])
            parts += [
                f"{rate:,.{int(rate < 100)}f}/s" if rate >= 0.1 else "",
                f"{timedelta(seconds=round((total - done) / rate))} left",
            ]
        if self.listener:
            self.listener(title.partition(":")[0], figures)
        text = ", ".join(filter(None, [*parts, note]))
        if self._bar and self.console.is_terminal:
            self._bar.update(self._bar.task_ids[0], description=title, completed=done, total=total, text=text)
        elif now - self._logged >= LOG_SECONDS:
            self._logged = now
            self.say(f"{title} {text}")
