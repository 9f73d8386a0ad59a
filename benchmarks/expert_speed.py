"""Training the paper's expert: dense against DGL. Usage: python -m benchmarks.expert_speed RUN

Both take AdamW steps on the same batches of 1,024 with 15 recent items. DGL's graphs and inputs are built
beforehand; the dense engine builds its inputs inside the timing.
"""

import sys
from dataclasses import replace

import torch
import torch.nn.functional as F

from benchmarks.harness import machine, open_run, race
from raysys.data.schema import Split
from raysys.expert.dgl_engine import DglExpert, heterograph
from raysys.expert.paper import PaperExpert
from raysys.features.subgraphs import subgraphs
from raysys.pipeline.settings import Settings

BATCHES = 12


def main(run: str) -> None:
    _, source = open_run(run)
    paper = Settings.resolve("paper")
    recent, size = paper.features.recent, paper.expert.batch_size
    constants = source.store.constants.model_copy(update=paper.features.model_dump() | {"retrieved": 0})
    store = replace(source.store, constants=constants)
    samples = source.take(source.draw(Split.TRAIN, BATCHES * size, 1, seed=1))
    samples = replace(
        samples, neighbours=samples.neighbours[:, :recent], similarity=samples.similarity[:, :recent]
    )
    batches = [samples[rows.numpy()] for rows in torch.randperm(len(samples)).split(size)]

    def trainer(model, inputs):
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)

        def train(_):
            for index, batch in enumerate(batches):
                label = torch.from_numpy(batch.label).float()
                F.binary_cross_entropy_with_logits(model(inputs(index)).logit_B, label).backward()
                optimizer.step()
                optimizer.zero_grad()
            return len(samples)

        return train

    peer = DglExpert(constants, paper.expert)
    built = [subgraphs(store, batch) for batch in batches]
    graphs = [heterograph(peer.nodes(inputs).present_BK) for inputs in built]

    def prebatched(index):
        peer.graph = lambda _: graphs[index]
        return built[index]

    ours = trainer(PaperExpert(constants, paper.expert), lambda index: subgraphs(store, batches[index]))
    title = f"The paper's expert, training ({machine(torch.device('cpu'))})"
    race(title, ours, {"DGL, prebatched": trainer(peer, prebatched)}, 5)


if __name__ == "__main__":
    main(*sys.argv[1:])
