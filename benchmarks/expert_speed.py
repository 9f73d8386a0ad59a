"""Training the paper's expert: dense against DGL.

From the same weights, both take AdamW steps on the same batches of 1,024 with 15 recent items. DGL's
graphs and inputs are built beforehand; the dense engine builds its inputs inside the timing.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from scipy.special import expit

from benchmarks.harness import Row, open_run, race
from raysys.data.schema import Split
from raysys.expert.dgl_engine import DglExpert, heterograph
from raysys.expert.model import consult
from raysys.expert.paper import PaperExpert
from raysys.features.subgraphs import subgraphs
from raysys.metrics.scores import measure_all
from raysys.pipeline.settings import Settings

BATCHES = 12
# Two runs of the same steps drift about this far apart in AUC.
ROUNDING = 1e-3


def rows(folder, run):
    _, source = open_run(run)
    paper = Settings.resolve("paper")
    recent, size = paper.features.recent, paper.expert.batch_size
    constants = source.store.constants.model_copy(update=paper.features.model_dump() | {"retrieved": 0})
    store = replace(source.store, constants=constants)
    samples = source.take(source.draw(Split.TRAIN, BATCHES * size, 1, seed=100))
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

    dense = PaperExpert(constants, paper.expert)
    dense.load_state_dict(peer.state_dict())
    ours = trainer(dense, lambda index: subgraphs(store, batches[index]))
    rates = race("The paper's expert", ours, {"DGL, prebatched": trainer(peer, prebatched)}, 5)
    held = source.take(source.draw(Split.VALIDATION, 10 * size, 1, seed=100))
    del peer.graph
    aucs = [
        measure_all(held.label, expit(consult(model, source.store, held).logit))["auc"]
        for model in (dense, peer)
    ]
    accuracy = "validation AUC {:.4f} and {:.4f}".format(*aucs)
    return [Row("training the paper's expert, samples", *rates, 8, accuracy, aucs[0] > aucs[1] - ROUNDING)]
