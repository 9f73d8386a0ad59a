"""BLAS on one thread. After a small product its other threads would spin, and take PyTorch's cores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401  # numba multiplies with SciPy's BLAS, which must be loaded to be found.
from threadpoolctl import ThreadpoolController


class _Limit:
    """The limit is the whole process's, so it lasts until the last thread that asked for it is done."""

    def __init__(self) -> None:
        self._lock, self._held, self._holders = Lock(), ExitStack(), 0

    @cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._held.enter_context(self._libraries.limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._held.close()


one_blas_thread = _Limit()
