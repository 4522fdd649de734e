"""A whole FewRel seed of SIRUS in tuned PyTorch: the speed to beat.

So that a step fits one CUDA graph, it clusters the descriptions as the previous step encoded them.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from common import DEVICE, ON_GPU, Example, Timing, Workload, seconds_of
from packed_bert import GraphedStep, PackedBert, Tensors, mean_pool, pack, to_device
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

ORDERS = {100: [7, 3, 0, 5, 4, 1, 6, 2], 200: [7, 6, 3, 2, 4, 0, 5, 1]}
EPOCHS, BATCH, BANK_SAMPLE = 10, 16, 500
ALPHA, THRESHOLD, WSC_TEMPERATURE, CMI_TEMPERATURE, TRIPLET_WEIGHT = 0.25, 0.1, 0.1, 0.01, 0.25
SPARE = 2048  # the row of the bank that absorbs the fillers of short batches


class Sentence(NamedTuple):
    relation: int
    ids: list[int]
    mask: int


def unit(x: Tensor) -> Tensor:
    return F.normalize(x.float(), dim=-1)


def mutual_information(z: Tensor, d: Tensor, y: Tensor, log_weight: Tensor, live: Tensor) -> Tensor:
    logit = z @ d.T / CMI_TEMPERATURE
    others = (logit + log_weight[:, y]).masked_fill((y[:, None] == y) | ~live, -1e4)
    return torch.cat([logit.diagonal()[:, None], others], 1).logsumexp(1) - logit.diagonal()


def double_triplet(z: Tensor, d: Tensor, y: Tensor, cluster: Tensor, every: Tensor) -> Tensor:
    numbers = torch.arange(len(cluster), device=DEVICE)
    member = (cluster == numbers[:, None]).float()
    to_centroids = z @ unit(member @ every).T
    own = to_centroids.gather(1, cluster[y][:, None])[:, 0]
    nearest = to_centroids.masked_fill((member.sum(1) == 0) | (numbers == cluster[y][:, None]), -2).amax(1)
    return F.relu(own - (z * d).sum(1) + 1) + F.relu(nearest - own + 1)


class Sirus:
    def __init__(self, workload: Workload) -> None:
        self.model = PackedBert(workload.load(), prompts=12)
        self.optimizer = torch.optim.Adam(self.model.parameters(), 1e-5, fused=True, capturable=ON_GPU)
        self.bank = torch.zeros(SPARE + 1, self.model.width, device=DEVICE)
        self.bank_labels = torch.zeros(SPARE + 1, dtype=torch.long, device=DEVICE)
        self.graphed = GraphedStep(self.step)

        def sentences(examples: list[Example]) -> list[Sentence]:
            return [Sentence(x.relation, *workload.template(x, self.model.vocabulary)) for x in examples]

        self.train, self.test = sentences(workload.train), sentences(workload.test)
        self.descriptions = workload.descriptions
        relations, tasks = (np.load(workload.data / name) for name in ("../rel_index.npy", "rel_cluster_label_0.npy"))
        self.task_of = dict(zip(relations - 1, tasks, strict=True))

    @torch.no_grad()
    def embed(self, sentences: list[Sentence]) -> Tensor:
        self.model.eval()
        vectors, size = [], 512 if ON_GPU else 32
        for chunk in (sentences[start : start + size] for start in range(0, len(sentences), size)):
            batch = pack([x.ids for x in chunk], len(chunk))
            masks = torch.as_tensor(batch["offsets"][:-2] + [x.mask for x in chunk])
            vectors.append(self.model(to_device(batch))[masks].float())
        return torch.cat(vectors)

    @torch.no_grad()
    def describe(self, batch: Tensors) -> Tensor:
        return mean_pool(self.model(batch), batch["owner"], len(batch["offsets"]) - 2)

    def contrastive(self, z: Tensor, y: Tensor, log_weight: Tensor, rows: Tensor) -> Tensor:
        valid, labels = rows < SPARE, self.bank_labels[rows]
        positive = (y[:, None] == labels) & valid
        logit = z @ self.bank[rows].T / WSC_TEMPERATURE
        total = (logit + log_weight[:, labels]).masked_fill(~valid, -1e4).logsumexp(1, keepdim=True)
        return ((total - logit) * positive).sum(1) / positive.sum(1).clamp(min=1)

    def step(self, a: Tensors) -> Tensor:
        states, y, cluster, live = self.model(a), a["y"], a["cluster"], a["row"] < SPARE
        z = unit(states.index_select(0, a["mask"]))
        d = unit(mean_pool(states, a["owner"], 2 * BATCH).index_select(0, BATCH + a["slot"]))
        every = self.describe({key: a["all_" + key] for key in ("ids", "positions", "owner", "offsets")})
        similar = (cluster[y][:, None] == cluster) & (y[:, None] != torch.arange(len(cluster), device=DEVICE))
        log_weight = torch.log1p(ALPHA * similar * (d.detach() @ unit(every).T))
        loss = self.contrastive(z, y, log_weight, a["bank"]) + mutual_information(z, d, y, log_weight, live)
        loss = loss + TRIPLET_WEIGHT * double_triplet(z, d, y, cluster, every)
        self.optimizer.zero_grad()
        ((loss * live).sum() / live.sum()).backward()
        self.optimizer.step()
        self.bank[a["row"]] = z.detach()
        return unit(every)

    def learn(self, sentences: list[Sentence], seen: list[int], random: np.random.Generator) -> None:
        for state in self.optimizer.state.values():
            torch._foreach_zero_(list(state.values()))
        self.bank[: len(sentences)] = unit(self.embed(sentences))
        self.bank_labels[: len(sentences)] = torch.tensor([x.relation for x in sentences])
        relations = len(self.descriptions)
        all_seen = pack([text if r in seen else [0] for r, text in enumerate(self.descriptions)], relations)
        every = unit(self.describe(to_device(all_seen)))
        self.model.train()
        for _ in range(EPOCHS):
            for rows in np.split(random.permutation(len(sentences)), range(BATCH, len(sentences), BATCH)):
                batch, fill = [sentences[row] for row in rows], BATCH - len(rows)
                y = [x.relation for x in batch] + [batch[0].relation] * fill
                labels, slot = np.unique(y, return_inverse=True)
                a = pack([x.ids for x in batch] + [[0]] * fill + [self.descriptions[r] for r in labels], 2 * BATCH)
                a.update({"all_" + key: value for key, value in all_seen.items()})
                a.update(y=y, slot=slot, row=[*rows] + [SPARE] * fill)
                a["mask"] = a["offsets"][:BATCH] + ([x.mask for x in batch] + [0] * fill)
                a["bank"] = np.append(random.permutation(len(sentences)), [SPARE] * BANK_SAMPLE)[:BANK_SAMPLE]
                distance = (1 - every @ every.T).clamp(min=0).double().cpu().numpy()[np.ix_(seen, seen)]
                tree = linkage(squareform(distance, checks=False), "average")
                a["cluster"] = np.full(relations, -1)
                a["cluster"][seen] = fcluster(tree, THRESHOLD, "distance") - 1
                every = self.graphed(a)

    def run(self, seed: int) -> list[float]:
        """The accuracy after each task."""
        torch.manual_seed(seed)
        self.model.reset()
        random, accuracy = np.random.default_rng(seed), []
        memory: dict[int, Sentence] = {}
        for task in (task for task in ORDERS[seed] if task in self.task_of.values()):
            new = [x for x in self.train if self.task_of[x.relation] == task]
            seen = [*memory, *sorted({x.relation for x in new})]
            self.learn([*memory.values(), *new], seen, random)
            vectors = self.embed(new).cpu()
            for relation in seen[len(memory) :]:
                own = [index for index, x in enumerate(new) if x.relation == relation]
                memory[relation] = new[own[(vectors[own] - vectors[own].mean(0)).norm(dim=1).argmin()]]
            prototypes = unit(self.embed([*memory.values()]))
            described = unit(self.describe(to_device(pack([self.descriptions[r] for r in seen], len(seen)))))
            queries = [x for x in self.test if x.relation in memory]
            predicted = np.array(seen)[(unit(self.embed(queries)) @ (prototypes + described).T).argmax(1).cpu()]
            accuracy.append(100 * float(np.mean(predicted == [x.relation for x in queries])))
        return accuracy


def timings(workload: Workload) -> Iterator[Timing]:
    """The first seed pays for compiling and capturing, so only the second is reported."""
    sirus = Sirus(workload)
    sirus.run(100)
    yield Timing("seed", "later", "tuned PyTorch", seconds_of(partial(sirus.run, 200)))
