"""The Serve application. The configs in `serve/` name `build` as their `import_path`."""

import os
from typing import Any

import ray
from ray import serve

from raysys.ctr import folder as models
from raysys.serving.arguments import Arguments
from raysys.serving.deployments import Expert, Imputer, Llm
from raysys.serving.guard import read_token
from raysys.serving.ingress import RETRY_AFTER, Api, Offer
from raysys.serving.worker import CALLERS
from raysys.storage import Place

# A private Ray's GPU has room for both language models twice, as a rollout needs.
GPU_SHARE = 0.25


def build(arguments: dict[str, Any]) -> serve.Application:
    read_token("Serving on a cluster")
    return application(Arguments.checked(arguments, "args."), private=False)


def application(arguments: Arguments, *, private: bool) -> serve.Application:
    """A damaged folder is refused here, before any replica that serves is touched.

    All four deployments always exist, so that one config fits every model. An unused one has no replica.
    """
    model = models.locate_model(arguments.run) if arguments.run else None
    imputer = Place.of(arguments.imputer) if arguments.imputer else None
    card = models.Manifest.open(model.fetch()).llm if model else None
    language = None
    if imputer:
        from raysys.impute.folder import open_imputer

        language = open_imputer(imputer).language
    offer = Offer(bool(model), bool(card and card.weight != 0), bool(imputer), arguments.timeout, private)

    cores = os.process_cpu_count() or 1
    threads = cores if private else None
    gpus = GPU_SHARE if private and ray.cluster_resources().get("GPU") else 0

    def deployment(kind: type, used: object, most: int, ongoing: int, queued: int, gpus: float = 0) -> Any:
        return serve.deployment(
            kind,
            name=kind.__name__,
            ray_actor_options={"num_cpus": 0, "num_gpus": gpus},
            autoscaling_config={
                "min_replicas": int(bool(used)),
                "max_replicas": most,
                "target_ongoing_requests": ongoing / 8,
            },
            max_ongoing_requests=ongoing,
            max_queued_requests=queued,
            backpressure_config={"status_code": 429, "retry_after_s": RETRY_AFTER},
            max_surge_percent=100,
            max_constructor_retry_count=2,
            graceful_shutdown_wait_loop_s=0.5,
            graceful_shutdown_timeout_s=arguments.timeout + 5,
            logging_config={"enable_access_log": False},
        )

    # The ingress has room for all that the others hold, so that a slow one cannot crowd out a quick one.
    app: serve.Application = deployment(Api, True, max(1, cores // 8), 512, 512).bind(
        deployment(Expert, model, max(1, cores // 4), 2 * CALLERS, 192).bind(model),
        deployment(Llm, offer.llm, 1, CALLERS // 2, 32, gpus).bind(model, threads),
        deployment(Imputer, imputer, 1, CALLERS, 96, gpus * bool(language)).bind(imputer, threads),
        offer,
    )
    return app
