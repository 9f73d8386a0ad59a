"""Keeping Ctrl-C what it was."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread


@contextmanager
def signals_kept() -> Iterator[None]:
    """Ray installs handlers that end the process, and leaves them in place. Undo both."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in handlers.items():
            if handler is not None and current_thread() is main_thread():
                signal.signal(number, handler)
