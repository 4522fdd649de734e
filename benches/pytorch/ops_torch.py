"""The losses and attention in PyTorch, forward and backward.

"eager" pays for each launch, as its users do. The others run twenty calls in a CUDA graph, as relata's do.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from common import DEVICE, ON_GPU, Timing, median_seconds
from packed_bert import attend
from torch import Tensor

WIDTH, CLASSES = 768, 80
CALLS = 20 if ON_GPU else 1


def cosine(a: Tensor, b: Tensor) -> Tensor:
    return F.normalize(a, dim=1) @ F.normalize(b, dim=1).T


def info_nce(scores: Tensor, rows: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    logits, positive = scores / 0.1, rows[:, None] == columns
    total = (logits + weights[rows[:, None], columns].log().masked_fill(positive, 0)).logsumexp(1)
    return total - (logits * positive).sum(1) / positive.sum(1).clamp(min=1)


def triplet(to_classes: Tensor, to_clusters: Tensor, labels: Tensor, clusters: Tensor) -> Tensor:
    own, of_class = (scores.gather(1, labels[:, None])[:, 0] for scores in (to_clusters, to_classes))
    rival = to_clusters.masked_fill(clusters == clusters[labels][:, None], -torch.inf).amax(1)
    return F.relu(own - of_class + 1) + F.relu(rival - own + 1)


def cross_attention(base: Tensor, q: Tensor, kv: Tensor) -> Tensor:
    keys, values = kv.chunk(2, -1)
    return base + (q @ keys.mT / q.shape[-1] ** 0.5).softmax(-1) @ values


def leaf(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return (2 * torch.rand(*shape, device=DEVICE, dtype=dtype) - 1).requires_grad_()


def seconds(op: Callable[..., Tensor], inputs: list[Tensor], graphed: bool) -> float:
    upstream, leaves = torch.rand_like(op(*inputs)), [tensor for tensor in inputs if tensor.requires_grad]

    def calls() -> None:
        for _ in range(CALLS):
            torch.autograd.grad(op(*inputs), leaves, upstream)

    if not (graphed and ON_GPU):
        return median_seconds(calls) / CALLS
    calls()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        calls()
    return median_seconds(graph.replay) / CALLS


def timings() -> Iterator[Timing]:
    tokens, large = (32_768, 4096) if ON_GPU else (4096, 1024)
    count = partial(torch.arange, device=DEVICE)
    for rows, bank, classes in ((16, 500, CLASSES), (large, large, large)):
        labels, weights = count(rows) % CLASSES, torch.full((CLASSES, CLASSES), 1.25, device=DEVICE)
        cases: list[tuple[Callable[..., Tensor], str, list[Tensor]]] = [
            (cosine, f"{rows} x {bank} x {WIDTH}", [leaf(rows, WIDTH), leaf(bank, WIDTH)]),
            (info_nce, f"{rows} x {bank}", [leaf(rows, bank), labels, count(bank) % CLASSES, weights]),
            (triplet, f"{rows} x {classes}", [leaf(rows, classes), leaf(rows, classes), labels, count(classes) // 2]),
            (cross_attention, f"{rows // 4} x 10 x 1536", [leaf(rows // 4, 10, n * 1536) for n in (1, 1, 2)]),
        ]
        for op, size, inputs in cases:
            name = f"{op.__name__} + backward"
            yield Timing(name, size, "eager", seconds(op, inputs, graphed=False))
            if ON_GPU:
                compiled = torch.compile(op, dynamic=False)
                yield Timing(name, size, "torch.compile", seconds(compiled, inputs, graphed=True))
    for sequences, length in ((total // length, length) for total in (1024, tokens) for length in (16, 50, 128)):
        qkv = leaf(sequences * length, 3, 12, 64, dtype=torch.bfloat16 if ON_GPU else torch.float32)
        inputs = [qkv, (count(sequences + 1) * length).int()]
        taken = seconds(partial(attend, longest=length, dropout=0.1), inputs, graphed=True)
        peer = "FlashAttention" if ON_GPU else "SDPA"
        yield Timing("attention + backward", f"{sequences} x {length} tokens", peer, taken)
