"""Each stage of a run: what it depends on, and who builds it.

Builders import their modules themselves, so that a run with nothing to do loads neither torch nor Ray.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from raysys.ctr.folder import EncoderCard, LlmCard
from raysys.data.prepare import fingerprint, prepare
from raysys.data.schema import ITEMS, Summary
from raysys.files import content_digest, digest
from raysys.knowledge.pretrained import Pretrained
from raysys.knowledge.texts import describe_items
from raysys.pipeline.cluster import Cluster
from raysys.pipeline.holdout import Holdout
from raysys.pipeline.results import CARD
from raysys.pipeline.run_folder import RunFolder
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

    def embeddings(self, data: Path) -> tuple[Path, EncoderCard | None]:
        knowledge, llm = self.settings.knowledge, self.settings.llm
        texts = describe_items(pq.read_table(data / ITEMS), Summary.load(data).columns.item_columns)
        encoder = None
        if any(texts) and knowledge.model == "llm":
            encoder = EncoderCard(source=Pretrained.find(llm.model, llm.revision, "llm.model"), bits=llm.bits)
        elif any(texts):
            source = Pretrained.find(knowledge.model, knowledge.revision, "knowledge.model")
            encoder = EncoderCard(source=source, bits=0)

        def build(out: Path) -> None:
            from raysys.pipeline.embeddings import embed_items

            embed_items(texts, encoder, knowledge.dimensions, self.cluster, self.run.display, out)

        model = encoder and [encoder.source.fingerprint(), encoder.bits, knowledge.dimensions]
        return self.run.stage("embeddings", [digest(texts), model], build), encoder

    def samples(self, data: Path, embeddings: Path) -> Path:
        def build(out: Path) -> None:
            from raysys.pipeline.sampling import make_samples

            make_samples(data, embeddings, self.settings.features, self.cluster, self.run.display, out)

        # By content: a file that was only saved another way changes nothing from here on.
        tables = [content_digest(path) for path in sorted(data.glob("*.parquet"))]
        schema = Summary.load(data).model_dump(include={"columns", "protocol"})
        return self.run.stage(
            "samples", [tables, schema, embeddings, self.settings.features.model_dump()], build
        )

    def expert(self, samples: Path, holdout: Holdout) -> Path:
        def build(out: Path) -> None:
            from raysys.pipeline.expert_stage import fit_expert
            from raysys.pipeline.trainer import run_workers

            job = partial(fit_expert, samples, self.settings.expert, holdout, out)
            run_workers(job, self.cluster.connect(), self.run.display, out)

        return self.run.stage("expert", [samples, self.settings.expert.model_dump(), holdout], build)

    def llm(
        self, samples: Path, expert: Path, backbone: Pretrained, holdout: Holdout
    ) -> tuple[Path, LlmCard]:
        settings = self.settings

        def build(out: Path) -> None:
            from raysys.pipeline.llm_stage import fit_llm
            from raysys.pipeline.trainer import run_workers

            job = partial(fit_llm, samples, expert, backbone, settings, holdout, out)
            run_workers(job, self.cluster.connect(), self.run.display, out)

        read = settings.llm.model_dump(exclude=_AFTER_TRAINING | {"model", "revision"})
        folder = self.run.stage(
            "llm", [*_trained(expert), backbone.fingerprint(), read, settings.data.seed], build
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
