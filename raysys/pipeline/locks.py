"""One writer for each run."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from filelock import FileLock, Timeout

from raysys.errors import InputError
from raysys.storage import Place

RENEW_SECONDS = 3
LAPSE_SECONDS = 30


@contextmanager
def locked(folder: Place, run: str) -> Iterator[Callable[[], None]]:
    """Yield a check to call before writing, which fails if the lock has been lost."""
    taken = InputError(f"Another raysys is writing to {run}. Wait for it, or choose another --out.")
    if folder.remote:
        with _leased(folder / ".leases", taken) as check:
            yield check
        return
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise taken from None
    with lock:
        yield lambda: None


@contextmanager
def _leased(leases: Place, taken: InputError) -> Iterator[Callable[[], None]]:
    """An object store has no lock. Each writer leaves a lease and then lists them, so one sees the other.

    A holder renews its lease. One that is not renewed is a dead writer's. Times are all the store's own.
    """
    own, done = leases / secrets.token_hex(8), Event()

    def check() -> None:
        if not own.exists():
            raise taken

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(InputError):
                check()
                own.write(b"")

    own.write(b"")
    (renewer := Thread(target=renew, daemon=True)).start()
    try:
        first = {name: info.mtime for name, info in leases.entries().items() if name != own.name}
        while waiting := first.keys() & (now := leases.entries()).keys():
            for name in waiting:
                if now[name].mtime != first[name] or own.name not in now:
                    raise taken
                if (now[own.name].mtime - first[name]).total_seconds() > LAPSE_SECONDS:
                    (leases / name).remove()
            time.sleep(1)
        yield check
    finally:
        done.set()
        renewer.join()
        own.remove()
