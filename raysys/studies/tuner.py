"""Trials side by side on Ray Tune."""

import os
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.exceptions import OutOfMemoryError, RayActorError

from raysys.pipeline.capacity import Pool
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.display import Display
from raysys.pipeline.signals import signals_kept
from raysys.storage import Place
from raysys.studies.attempts import attempt
from raysys.studies.orders import Order

ENVIRONMENT = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}


def run_orders(orders: list[Order], cluster: Cluster, scratch: Place) -> dict[str, str]:
    """Each trial stores its own result. Returns the cause of each failure, by the trial's title."""
    whole, display = cluster.connect(), cluster.display
    # One core each makes the budgets equal, however many trials there are.
    cpus = whole.cpus if whole.gpus or cluster.settings.cpus != "auto" else min(1, whole.cpus)
    pool = Pool(int(whole.size * whole.cpus / cpus), cpus, whole.gpus)
    watcher = _Watcher(len(orders), display)

    def trial(config: dict[str, int]) -> dict[str, str]:
        pool.enter()
        return {"failure": attempt(orders[config["order"]])}

    tuner = tune.Tuner(
        tune.with_resources(trial, {"cpu": pool.cpus, "gpu": pool.gpus}),
        param_space={"order": tune.grid_search(range(len(orders)))},
        tune_config=tune.TuneConfig(
            max_concurrent_trials=pool.size,
            reuse_actors=True,
            trial_name_creator=lambda trial: orders[trial.config["order"]].title,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name=scratch.name,
            storage_path=scratch.parent.path,
            storage_filesystem=scratch.system,
            failure_config=tune.FailureConfig(max_failures=min(1, cluster.settings.retries)),
            callbacks=[watcher],
            verbose=0,
        ),
    )
    display.progress("compare", 0, len(orders))
    # Tune would give up on all trials when Ray ends one worker for lack of memory.
    deaths = patch(
        "ray.air.execution._internal.actor_manager.RayActorError", (RayActorError, OutOfMemoryError)
    )
    with patch.dict(os.environ, ENVIRONMENT), deaths, signals_kept():
        tuner.fit()
    scratch.remove()
    causes = {order.title: watcher.ended.get(order.title, "It did not finish.") for order in orders}
    return {title: cause for title, cause in causes.items() if cause}


class _Watcher(tune.Callback):
    def __init__(self, count: int, display: Display) -> None:
        self.count, self.display = count, display
        self.ended: dict[str, str] = {}

    def __getstate__(self) -> None:
        """Tune pickles its callbacks, for a kind of resuming that is not used."""

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._end(str(trial), trial.last_result["failure"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._end(
            str(trial),
            "Its worker died, perhaps for lack of memory. Fewer run at once with --set ray.cpus=N.",
        )

    def _end(self, title: str, failure: str) -> None:
        self.ended[title] = failure
        self.display.say(f"{title}: {'failed' if failure else 'done'}")
        self.display.progress("compare", len(self.ended), self.count)
