"""Trials side by side on Ray Tune."""

import os
import traceback
from typing import Any
from unittest.mock import patch

from ray import tune

from raysys.errors import InputError
from raysys.pipeline.capacity import Pool
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.signals import signals_kept
from raysys.storage import Place
from raysys.studies.orders import Order

ENVIRONMENT = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}


def run_orders(orders: list[Order], cluster: Cluster, scratch: Place) -> dict[str, str]:
    """Each trial stores its own result. Returns the cause of each failure, by the trial's title."""
    whole, display = cluster.connect(), cluster.display
    # One core each makes the budgets equal, however many trials there are.
    cpus = whole.cpus if whole.gpus or cluster.settings.cpus != "auto" else min(1, whole.cpus)
    pool, failures, ended = Pool(int(whole.size * whole.cpus / cpus), cpus, whole.gpus), {}, set()

    def end(trial: Any, failure: str) -> None:
        ended.add(title := orders[trial.config["order"]].title)
        failures.update({title: failure} if failure else {})
        display.say(f"{title}: {'failed' if failure else 'done'}")
        display.progress("compare", len(ended), len(orders))

    class Watcher(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            end(trial, trial.last_result["failure"])

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            end(trial, "Its worker died, perhaps for lack of memory.")

    def trial(config: dict[str, int]) -> dict[str, str]:
        return {"failure": _attempt(orders[config["order"]], pool)}

    tuner = tune.Tuner(
        tune.with_resources(trial, {"cpu": pool.cpus, "gpu": pool.gpus}),
        param_space={"order": tune.grid_search(range(len(orders)))},
        tune_config=tune.TuneConfig(
            max_concurrent_trials=pool.size,
            reuse_actors=True,
            trial_name_creator=lambda trial: orders[trial.config["order"]].title,
        ),
        run_config=tune.RunConfig(
            name=scratch.name,
            storage_path=scratch.parent.path,
            storage_filesystem=scratch.system,
            failure_config=tune.FailureConfig(max_failures=min(1, cluster.settings.retries)),
            callbacks=[Watcher()],
            verbose=0,
        ),
    )
    display.progress("compare", 0, len(orders))
    with patch.dict(os.environ, ENVIRONMENT), signals_kept():
        tuner.fit()
    scratch.remove()
    return failures | {order.title: "It did not finish." for order in orders if order.title not in ended}


def _attempt(order: Order, pool: Pool) -> str:
    pool.enter()
    from raysys.studies.trials import carry_out

    try:
        carry_out(order)
    except InputError as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error} (ray.log has the rest)."
    return ""
