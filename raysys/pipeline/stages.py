"""Each stage of a run: what it depends on, and who builds it.

Builders import their modules themselves, so that a run with nothing to do loads neither torch nor Ray.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from raysys.arrays import map_arrays
from raysys.ctr.folder import EncoderCard, LlmCard
from raysys.data.prepare import fingerprint, prepare
from raysys.data.schema import Summary
from raysys.features.build import Log, fit_constants
from raysys.files import content_digest, digest
from raysys.knowledge.pretrained import Pretrained
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.earlier import Earlier, read_roster, write_start
from raysys.pipeline.export import Parts
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.monitor import OwnMonitor
from raysys.pipeline.results import CARD, VECTORS
from raysys.pipeline.run_folder import RunFolder
from raysys.pipeline.sample_set import SampleSet
from raysys.pipeline.settings import Settings
from raysys.storage import Place

if TYPE_CHECKING:
    from raysys.pipeline.trainer import Job

LARGE_EVENTS = 1_000_000
# Settings of the language model that its training does not read.
_AFTER_TRAINING = {"test_samples", "scoring_precision", "cascade", "cache_mib"}


def _trained(stage: Place) -> list[object]:
    """Training twice need not give the same weights, so later stages depend on the weights themselves."""
    return [stage.name, *map(content_digest, sorted(stage.fetch().glob("*.safetensors")))]


@dataclass
class Stages:
    run: RunFolder
    cluster: Cluster
    settings: Settings
    events: int = 0

    @property
    def large(self) -> bool:
        return self.events > LARGE_EVENTS

    @property
    def on_ray(self) -> bool:
        """Whether workers run the models. Only a worker can be kept off a GPU that it was not given."""
        import torch

        return self.large or self.cluster.asked_for or torch.cuda.is_available()

    def data(self, data: str) -> Place:
        def build(out: Path) -> None:
            prepare(data, self.settings.data, out)

        folder = self.run.stage("data", [fingerprint(data, self.settings.data)], build)
        self.events = Summary.load(folder.fetch()).interactions
        return folder

    def impute(self, data: Place) -> Place:
        def build(out: Path) -> None:
            from raysys.pipeline.impute_stage import impute_features
            from raysys.pipeline.imputing import Imputing

            imputing = Imputing(self.cluster, self.run.place / "stages")
            impute_features(data.fetch(), self.settings, imputing, out)

        return self.run.stage("impute", [data, self.settings.impute.model_dump()], build)

    def earlier(self, earlier: Earlier) -> Place:
        return self.run.stage("earlier", [earlier.manifest.version], earlier.write)

    def pretrained(self, section: str) -> Pretrained:
        settings = getattr(self.settings, section)
        return self.reachable(Pretrained.find(settings.model, settings.revision, f"{section}.model"))

    def reachable(self, source: Pretrained) -> Pretrained:
        """A cluster's workers get a model from the driver's disk through the run."""
        if source.revision or not self.cluster.joined or Place.of(source.name).remote:
            return source

        def build(out: Path) -> None:
            source.copied_into(out, "model")

        copy = self.run.stage("pretrained", [source.fingerprint()], build) / "model"
        return Pretrained(name=os.fspath(copy), revision=None)

    def encoder(self, texts: list[str]) -> EncoderCard | None:
        if not any(texts) or self.settings.knowledge.model == "none":
            return None
        if self.settings.knowledge.model == "llm":
            return EncoderCard(source=self.pretrained("llm"), bits=self.settings.llm.bits)
        return EncoderCard(source=self.pretrained("knowledge"), bits=0)

    def embeddings(self, texts: list[str], encoder: EncoderCard | None, start: Place | None) -> Place:
        dimensions = self.settings.knowledge.dimensions

        def build(out: Path) -> None:
            from raysys.pipeline.embeddings import embed_items

            earlier = start.fetch() if start else None
            embed_items(texts, encoder, dimensions, earlier, self.cluster, out, on_ray=self.on_ray)

        model = encoder and [encoder.source.fingerprint(), encoder.bits, dimensions]
        return self.run.stage("embeddings", [digest(texts), model, start], build)

    def samples(self, data: Place, embeddings: Place, start: Place | None, *, refit: bool = False) -> Place:
        folder, features = data.fetch(), self.settings.features
        summary = Summary.load(folder)
        most = min(self.settings.expert.max_samples, sum(summary.samples.values()))

        def build(out: Path) -> None:
            log, vectors = Log.read(folder), map_arrays(embeddings.fetch() / VECTORS)["vectors"]
            log, earlier = (
                log.all_training() if refit else log,
                read_roster(start).constants if start else None,
            )
            SampleSet.start(log, vectors, fit_constants(log, vectors.shape[1], features, earlier), most, out)

        def finish(draft: Place) -> None:
            from raysys.pipeline.sampling import make_shards

            make_shards(self.cluster, draft, on_ray=self.large or self.cluster.asked_for)

        # By content: a file that was only saved another way changes nothing from here on.
        tables = [content_digest(path) for path in sorted(folder.glob("*.parquet"))]
        schema = summary.model_dump(include={"columns", "protocol"})
        inputs = [tables, schema, embeddings, features.model_dump(), start, most]
        return self.run.stage("refit_samples" if refit else "samples", inputs, build, finish)

    def expert(self, samples: Place, holdout: Holdout, start: Place | None, name: str = "expert") -> Place:
        def job() -> Job:
            from raysys.pipeline.expert_stage import fit_expert

            return partial(fit_expert, samples, self.settings.expert, holdout, start)

        return self._training(name, [samples, self.settings.expert.model_dump(), holdout], job)

    def llm(
        self, samples: Place, expert: Place, backbone: Pretrained, holdout: Holdout, adapter: Place | None
    ) -> tuple[Place, LlmCard]:
        settings = self.settings

        def job() -> Job:
            from raysys.pipeline.llm_stage import fit_llm

            return partial(fit_llm, samples, expert, backbone, settings, holdout, adapter)

        read = settings.llm.model_dump(exclude=_AFTER_TRAINING | {"model", "revision"})
        inputs = [*_trained(expert), backbone.fingerprint(), read, settings.data.seed, adapter]
        folder = self._training("llm", inputs, job)
        card = LlmCard.model_validate_json((folder / CARD).read())
        used = settings.llm.model_copy(update={"layout": card.settings.layout})
        return folder, LlmCard(source=backbone, settings=used, weight=card.weight)

    def evaluation(self, samples: Place, expert: Place, llm: tuple[Place, LlmCard] | None) -> Place:
        def build(out: Path) -> None:
            from raysys.pipeline.evaluation import evaluate

            evaluate(samples, expert, llm, self.settings, self.cluster, out, on_ray=self.on_ray)

        read = llm and [_trained(llm[0]), self.settings.llm.test_samples, self.settings.llm.scoring_precision]
        return self.run.stage("evaluation", [_trained(expert), read], build)

    def picks(self, samples: Place, expert: Place) -> Place:
        def build(out: Path) -> None:
            from raysys.pipeline.picks_stage import make_picks

            self.cluster.call("fit_picks", partial(make_picks, samples, expert, self.settings.expert), out)

        return self.run.stage("picks", _trained(expert), build)

    def refit(self, parts: Parts) -> Parts:
        """Carry the statistics, the expert and the picks on to the end of the log."""
        store = SampleSet(parts.samples).store
        start = self.run.stage(
            "refit_start", _trained(parts.expert), partial(write_start, store, parts.expert.fetch())
        )
        samples = self.samples(parts.data, parts.embeddings, start, refit=True)
        holdout = Holdout(0, 1, self.settings.seed, store.constants.train_end)
        expert = self.expert(samples, holdout, start, "refit_expert")

        def build(out: Path) -> None:
            from raysys.pipeline.picks_stage import refit_picks

            self.cluster.call("refit_picks", partial(refit_picks, samples, parts.picks), out)

        picks = self.run.stage("refit_picks", [*_trained(expert), parts.picks], build)
        return replace(parts, samples=samples, expert=expert, picks=picks, evaluated=start)

    def _training(self, name: str, inputs: list[object], job: Callable[[], Job]) -> Place:
        def build(out: Path) -> None:
            checkpoints = self.run.checkpoints(name, inputs)
            if not self.on_ray:
                return job()(out, OwnMonitor(self.run.display, checkpoints))
            from raysys.pipeline.trainer import run_workers

            return run_workers(job(), self.cluster, checkpoints, out)

        return self.run.stage(name, inputs, build)
