"""A step of HPCL as a user would write it with transformers: bf16 where it is faster, SDPA, fused AdamW, and
padding to the longest text of a batch."""

import statistics
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from common import DEVICE, ON_GPU, Timing, Workload, autocast, seconds_of
from torch import Tensor, nn

EPISODES, WAY = 4, 10


def timings(workload: Workload) -> Iterator[Timing]:
    bert, width = workload.load().train(), workload.config.hidden_size
    shapes = ((1, 2), (1, 2), (2, 2), (2, 4))
    maps = nn.ModuleList(nn.Linear(inputs * width, outputs * width, bias=False) for inputs, outputs in shapes).to(
        DEVICE
    )
    to_global, to_local, to_query, to_key_value = maps
    optimizer = torch.optim.AdamW([*bert.parameters(), *maps.parameters()], 2e-5, fused=True)
    # Where the four markers stand makes no difference to the time.
    sentences = [[workload.cls, 5, 6, 7, 8, *example.sentence[:122], workload.sep] for example in workload.test]
    rows = workload.rows("../relation_description.txt")
    names = workload.ids([row[1] for row in rows])
    relations = [
        [workload.cls, *name, workload.sep, *ids[1:-1]] for name, ids in zip(names, workload.descriptions, strict=True)
    ]
    random, labels = np.random.default_rng(0), torch.arange(WAY, device=DEVICE).repeat(EPISODES)

    def encode(texts: list[list[int]], count: int) -> tuple[Tensor, Tensor]:
        """The states, and the local features."""
        drawn = [torch.tensor(texts[index]) for index in random.integers(len(texts), size=count)]
        ids = nn.utils.rnn.pad_sequence(drawn, batch_first=True).to(DEVICE)
        mask = ids != 0
        states = bert(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        mean = (states * mask[..., None]).sum(1, keepdim=True) / mask.sum(1)[:, None, None]
        weights = (mean @ states.mT / width**0.5).masked_fill(~mask[:, None], -torch.inf).softmax(-1)
        return states, (weights @ states)[:, 0]

    def fuse(of_global: Tensor, of_local: Tensor) -> Tensor:
        of_global, of_local = (x.view(EPISODES, WAY, -1) for x in (of_global, of_local))
        return of_global + F.scaled_dot_product_attention(
            to_query(of_global), *to_key_value(to_local(of_local)).chunk(2, -1)
        )

    def step() -> None:
        with autocast():
            states, local = encode(sentences, 2 * EPISODES * WAY)
            support, queries = states[:, 1:3].flatten(1).chunk(2)
            states, relation_local = encode(relations, EPISODES * WAY)
            relation_global = to_global(states[:, 0])
            prototypes = fuse(support + relation_global, local[: EPISODES * WAY] + relation_local)
            anchors = (queries.view(EPISODES, WAY, -1), fuse(relation_global, relation_local))
            qpcl, rpcl = (F.cross_entropy((x @ prototypes.mT).flatten(0, 1), labels) for x in anchors)
        optimizer.zero_grad()
        (2 * qpcl + rpcl).backward()
        optimizer.step()

    warm, timed = (8, 32) if ON_GPU else (1, 3)
    times = [seconds_of(step) for _ in range(warm + timed)]
    yield Timing("episodic step", f"{EPISODES} x {WAY}-way 1-shot", "transformers", statistics.mean(times[warm:]))
