"""Trials whose failure leaves the others running, on a worker or in the command's own process."""

import ctypes
import gc
import platform
import traceback

from threadpoolctl import threadpool_limits

from raysys.errors import InputError
from raysys.pipeline.display import Display
from raysys.studies.orders import Order


def attempt_in_turn(orders: list[Order], display: Display) -> dict[str, str]:
    """Each has one core, as on Ray Tune. Returns the cause of each failure, by the trial's title."""
    from raysys.training.hardware import one_thread

    causes = {}
    for done, order in enumerate(orders):
        display.progress("compare", done, len(orders))
        with one_thread(), threadpool_limits(1):
            causes[order.title] = cause = attempt(order)
        display.say(f"{order.title}: {'failed' if cause else 'done'}")
    return {title: cause for title, cause in causes.items() if cause}


def attempt(order: Order) -> str:
    """The cause of its failure, if it fails."""
    from raysys.studies.trials import carry_out

    try:
        carry_out(order)
    except InputError as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    finally:
        _release_memory()
    return ""


def _release_memory() -> None:
    """The worker's next trial would pile onto this one's models, and onto the holes that they leave."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
