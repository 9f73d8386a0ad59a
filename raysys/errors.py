"""The errors that a user can mend."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """A file, setting or argument is wrong. The message names the cause and the remedy."""


class UnreachableError(InputError):
    """A folder or an object store does not answer, perhaps only for the moment."""


class DiskFullError(OSError):
    """Its `strerror` says what to do."""


class InputWarning(UserWarning):
    """Some of the input could not be used, and the result may be the worse for it."""


_collected = ContextVar[list[str] | None]("collected", default=None)


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(message, InputWarning, skip_file_prefixes=(str(Path(__file__).parent),))
    else:
        collected.append(message)


@contextmanager
def warnings_collected() -> Iterator[list[str]]:
    """List this thread's warnings rather than issue them, so that a server can send them to its caller."""
    collected: list[str] = []
    with _collected.set(collected):
        yield collected


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a mistyped one, or else all of them."""
    choices = list(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."
