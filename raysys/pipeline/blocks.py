"""Work on blocks of rows: in this process, or on Ray Data."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from raysys.pipeline.cluster import Cluster

type Work = Callable[[pa.Table], pa.Table]


def map_blocks(
    title: str, make_work: Callable[[], Work], blocks: list[pa.Table], cluster: Cluster, *, on_ray: bool
) -> Iterator[pa.Table]:
    """Yield each block's result, in any order. The first column of a result names the block's rows."""
    total, done = sum(map(len, blocks)), 0
    cluster.display.progress(title, 0, total)
    if on_ray:
        from raysys.pipeline.actors import through_actors

        results = through_actors(title, make_work, blocks, cluster.connect())
    else:
        results = map(make_work(), blocks)
    for result in results:
        done += len(result.column(0).unique())
        cluster.display.progress(title, done, total)
        yield result
