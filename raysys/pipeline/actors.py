"""Blocks of rows through a Ray Data actor pool, in which each actor loads its model once."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import ray.data

from raysys.errors import InputError
from raysys.pipeline.blocks import Work
from raysys.pipeline.capacity import Pool

_ERROR = "input_error"


def through_actors(
    title: str, make_work: Callable[[], Work], blocks: list[pa.Table], pool: Pool
) -> Iterator[pa.Table]:
    dataset = ray.data.from_arrow(blocks)
    dataset.set_name(title)
    # Ray Data takes busy actors for a reason to add nodes, which this pool could not use.
    limits = ray.data.ExecutionResources.for_limits(cpu=pool.size * pool.cpus, gpu=pool.size * pool.gpus)
    dataset.context.execution_options.resource_limits = limits
    results = dataset.map_batches(
        # The dashboard shows the name of the class.
        type(re.sub(r"\W", "", title.title()) + "Worker", (_Actor,), {}),
        fn_constructor_args=(make_work, pool),
        batch_format="pyarrow",
        batch_size=len(blocks[0]) if pool.gpus else None,  # With GPUs, Ray insists on a number.
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(pool.size, len(blocks))),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
    )
    for result in results.iter_batches(batch_format="pyarrow", batch_size=None, prefetch_batches=0):
        assert isinstance(result, pa.Table)
        if _ERROR in result.column_names:
            raise InputError(result[_ERROR][0].as_py())
        yield result


class _Actor:
    """The user's errors travel as results: Ray would retry them and wrap them in tracebacks."""

    def __init__(self, make_work: Callable[[], Work], pool: Pool) -> None:
        pool.enter()
        self.make_work = make_work
        self.work: Work | None = None

    def __call__(self, block: Any) -> pa.Table:
        try:
            self.work = self.work or self.make_work()
            return self.work(block)
        except InputError as error:
            return pa.table({_ERROR: [str(error)]})
