"""Each stage of a run: what it depends on, and who builds it.

Builders import their modules themselves, so that a run with nothing to do loads neither torch nor Ray.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from raysys.ctr.folder import EncoderCard, LlmCard
from raysys.data.prepare import fingerprint, prepare
from raysys.data.schema import Summary
from raysys.files import content_digest, digest
from raysys.knowledge.pretrained import Pretrained
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.earlier import Earlier, read_roster, write_start
from raysys.pipeline.export import Parts
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.results import CARD
from raysys.pipeline.run_folder import RunFolder
from raysys.pipeline.sample_set import SampleSet
from raysys.pipeline.settings import Settings

# Settings of the language model that its training does not read.
_AFTER_TRAINING = {"test_samples", "scoring_precision", "cascade", "cache_mib"}


def _trained(stage: Path) -> list[object]:
    """Training twice need not give the same weights, so later stages depend on the weights themselves."""
    return [stage.name, *map(content_digest, stage.glob("*.safetensors"))]


@dataclass
class Stages:
    run: RunFolder
    cluster: Cluster
    settings: Settings

    def data(self, data: str) -> Path:
        def build(out: Path) -> None:
            prepare(data, self.settings.data, out)

        return self.run.stage("data", [fingerprint(data, self.settings.data)], build)

    def impute(self, data: Path) -> Path:
        def build(out: Path) -> None:
            from raysys.pipeline.impute_stage import impute_features
            from raysys.pipeline.imputing import Imputing

            impute_features(data, self.settings, Imputing(self.cluster, self.run.display), out)

        return self.run.stage("impute", [data, self.settings.impute.model_dump()], build)

    def earlier(self, earlier: Earlier) -> Path:
        return self.run.stage("earlier", [earlier.manifest.version], earlier.write)

    def encoder(self, texts: list[str]) -> EncoderCard | None:
        knowledge, llm = self.settings.knowledge, self.settings.llm
        if not any(texts):
            return None
        if knowledge.model == "llm":
            return EncoderCard(source=Pretrained.find(llm.model, llm.revision, "llm.model"), bits=llm.bits)
        return EncoderCard(
            source=Pretrained.find(knowledge.model, knowledge.revision, "knowledge.model"), bits=0
        )

    def embeddings(self, texts: list[str], encoder: EncoderCard | None, start: Path | None) -> Path:
        dimensions = self.settings.knowledge.dimensions

        def build(out: Path) -> None:
            from raysys.pipeline.embeddings import embed_items

            embed_items(texts, encoder, dimensions, start, self.cluster, self.run.display, out)

        model = encoder and [encoder.source.fingerprint(), encoder.bits, dimensions]
        return self.run.stage("embeddings", [digest(texts), model, start], build)

    def samples(self, data: Path, embeddings: Path, start: Path | None, *, refit: bool = False) -> Path:
        def build(out: Path) -> None:
            from raysys.features.build import Log
            from raysys.pipeline.sampling import make_samples

            def read() -> Log:
                return Log.read(data).all_training() if refit else Log.read(data)

            earlier = read_roster(start).constants if start else None
            make_samples(
                read, embeddings, self.settings.features, earlier, self.cluster, self.run.display, out
            )

        # By content: a file that was only saved another way changes nothing from here on.
        tables = [content_digest(path) for path in sorted(data.glob("*.parquet"))]
        schema = Summary.load(data).model_dump(include={"columns", "protocol"})
        inputs = [tables, schema, embeddings, self.settings.features.model_dump(), start]
        return self.run.stage("refit_samples" if refit else "samples", inputs, build)

    def expert(self, samples: Path, holdout: Holdout, start: Path | None, name: str = "expert") -> Path:
        def build(out: Path) -> None:
            from raysys.pipeline.expert_stage import fit_expert
            from raysys.pipeline.trainer import run_workers

            job = partial(fit_expert, samples, self.settings.expert, holdout, start, out)
            run_workers(job, self.cluster.connect(), self.run.display, out)

        return self.run.stage(name, [samples, self.settings.expert.model_dump(), holdout], build)

    def llm(
        self, samples: Path, expert: Path, backbone: Pretrained, holdout: Holdout, adapter: Path | None
    ) -> tuple[Path, LlmCard]:
        settings = self.settings

        def build(out: Path) -> None:
            from raysys.pipeline.llm_stage import fit_llm
            from raysys.pipeline.trainer import run_workers

            job = partial(fit_llm, samples, expert, backbone, settings, holdout, adapter, out)
            run_workers(job, self.cluster.connect(), self.run.display, out)

        read = settings.llm.model_dump(exclude=_AFTER_TRAINING | {"model", "revision"})
        folder = self.run.stage(
            "llm", [*_trained(expert), backbone.fingerprint(), read, settings.data.seed, adapter], build
        )
        card = LlmCard.model_validate_json((folder / CARD).read_bytes())
        used = settings.llm.model_copy(update={"layout": card.settings.layout})
        return folder, LlmCard(source=backbone, settings=used, weight=card.weight)

    def evaluation(self, samples: Path, expert: Path, llm: tuple[Path, LlmCard] | None) -> Path:
        def build(out: Path) -> None:
            from raysys.pipeline.evaluation import evaluate

            evaluate(samples, expert, llm, self.settings, self.cluster, self.run.display, out)

        read = llm and [_trained(llm[0]), self.settings.llm.test_samples, self.settings.llm.scoring_precision]
        return self.run.stage("evaluation", [_trained(expert), read], build)

    def picks(self, samples: Path, expert: Path) -> Path:
        def build(out: Path) -> None:
            from raysys.pipeline.picks_stage import make_picks

            make_picks(samples, expert, self.settings.expert, out)

        return self.run.stage("picks", _trained(expert), build)

    def refit(self, parts: Parts) -> Parts:
        """Carry the statistics, the expert and the picks on to the end of the log."""
        store = SampleSet(parts.samples).store
        start = self.run.stage(
            "refit_start", _trained(parts.expert), partial(write_start, store, parts.expert)
        )
        samples = self.samples(parts.data, parts.embeddings, start, refit=True)
        holdout = Holdout(0, 1, self.settings.seed, store.constants.train_end)
        expert = self.expert(samples, holdout, start, "refit_expert")

        def build(out: Path) -> None:
            from raysys.pipeline.picks_stage import refit_picks

            refit_picks(samples, parts.picks, out)

        picks = self.run.stage("refit_picks", [*_trained(expert), parts.picks], build)
        return replace(parts, samples=samples, expert=expert, picks=picks, evaluated=start)
