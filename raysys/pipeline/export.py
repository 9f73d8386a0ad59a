"""Putting the model folder together from the stages."""

import shutil
from dataclasses import dataclass

from raysys.ctr import folder as files
from raysys.ctr.folder import EncoderCard, LlmCard, Manifest
from raysys.errors import InputError
from raysys.expert.settings import ExpertSettings
from raysys.files import content_digest, digest
from raysys.pipeline.sample_set import SampleSet
from raysys.storage import Place

# Which stages a model was put together from. It is hidden, so the manifest leaves it out.
ORIGIN = ".origin"


@dataclass(frozen=True)
class Parts:
    """The stages that make a model."""

    data: Place
    embeddings: Place
    samples: Place
    expert: Place
    picks: Place
    llm: tuple[Place, LlmCard] | None
    encoder: EncoderCard | None
    evaluated: Place | None = None


def export_model(target: Place, parts: Parts, settings: ExpertSettings) -> None:
    """Write `target`, unless it is whole and comes from these very stages."""
    data, picks, llm, encoder = parts.data.fetch(), parts.picks.fetch(), parts.llm, parts.encoder
    origin = digest(
        picks.name, llm and [content_digest(llm[0].fetch() / files.LLM), llm[1].model_dump(mode="json")]
    )
    if imputers := (data / files.IMPUTERS).is_dir():
        origin += content_digest(data / files.IMPUTERS)
    try:
        if (
            target.is_whole()
            and (target / ORIGIN).read() == origin.encode()
            and Manifest.open(target.fetch())
        ):
            return
    except InputError:
        pass
    with target.published() as out:
        shutil.copytree(SampleSet(parts.samples).folder / files.FEATURES, out / files.FEATURES)
        if imputers:
            shutil.copytree(data / files.IMPUTERS, out / files.IMPUTERS)
        if parts.evaluated:
            shutil.copytree(parts.evaluated.fetch(), out / files.EVALUATED)
        copies = [parts.expert.fetch() / files.EXPERT, picks / files.PICKS]
        card, backbone = None, None
        if llm:
            copies.append(llm[0].fetch() / files.LLM)
            backbone = llm[1].source.copied_into(out, "backbone")
            card = llm[1].model_copy(update={"source": backbone})
        if encoder:
            copies += [parts.embeddings.fetch() / files.REDUCTION, parts.embeddings.fetch() / files.TEXTS]
            shared = llm and llm[1].source == encoder.source
            source = backbone if shared else encoder.source.copied_into(out, "encoder")
            encoder = encoder.model_copy(update={"source": source})
        for path in copies:
            shutil.copyfile(path, out / path.name)
        Manifest(expert=settings, encoder=encoder, llm=card).seal(out)
        (out / ORIGIN).write_text(origin)
