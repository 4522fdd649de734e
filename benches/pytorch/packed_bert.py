"""BERT as a PyTorch expert would run it on short sentences: no padding, FlashAttention, bf16 autocast,
compiled layers, and the whole training step replayed as one CUDA graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from common import DEVICE, ON_GPU, autocast
from torch import Tensor, nn
from transformers import BertModel

MAX_LENGTH, BUCKET = 256, 128
Arrays = dict[str, Any]
Tensors = dict[str, Tensor]


def pack(sequences: Sequence[Sequence[int]], slots: int) -> Arrays:
    """Token ids, positions, owning sequence and offsets, in shapes that depend only on a bucket."""
    filled = [*sequences, *[[0]] * (slots - len(sequences))]
    filled.append([0] * (BUCKET - sum(map(len, filled)) % BUCKET))
    lengths = np.fromiter(map(len, filled), np.int64)
    offsets = np.concatenate([[0], lengths.cumsum()])
    owner = np.repeat(np.arange(len(filled)), lengths)
    ids = np.concatenate(filled)
    return {"ids": ids, "positions": np.arange(len(ids)) - offsets[owner], "owner": owner, "offsets": offsets}


def to_device(arrays: Arrays) -> Tensors:
    return {name: torch.as_tensor(array).to(DEVICE) for name, array in arrays.items()}


def mean_pool(states: Tensor, owner: Tensor, count: int) -> Tensor:
    member = (owner[None] == torch.arange(count, device=DEVICE)[:, None]).float()
    return member @ states.float() / member.sum(1, keepdim=True)


def attend(qkv: Tensor, offsets: Tensor, longest: int, dropout: float) -> Tensor:
    """`qkv` is (tokens, 3, heads, head size)."""
    if ON_GPU:
        flash = torch.ops.aten._flash_attention_forward
        return flash(*qkv.unbind(1), offsets, offsets, longest, longest, dropout, False, False)[0]
    pieces = qkv.permute(1, 2, 0, 3).split(offsets.diff().tolist(), 2)
    return torch.cat([F.scaled_dot_product_attention(*x, dropout_p=dropout) for x in pieces], 1).transpose(0, 1)


def after_attention(x: Tensor, mixed: Tensor, w: list[Tensor], training: bool) -> Tensor:
    width, dropout = x.shape[-1:], 0.1 if training else 0.0
    x = F.layer_norm(x + F.dropout(F.linear(mixed, w[0], w[1]), dropout), width, w[2], w[3], 1e-12)
    out = F.linear(F.gelu(F.linear(x, w[4], w[5])), w[6], w[7])
    return F.layer_norm(x + F.dropout(out, dropout), width, w[8], w[9], 1e-12)


class PackedBert(nn.Module):
    """Ids from the vocabulary's size upward select soft-prompt rows."""

    def __init__(self, source: BertModel, prompts: int) -> None:
        super().__init__()
        config, state = source.config, source.state_dict()
        self.heads, self.width, self.vocabulary = config.num_attention_heads, config.hidden_size, config.vocab_size

        def pair(name: str) -> list[Tensor]:
            return [state[name + ".weight"], state[name + ".bias"]]

        words, *others = (state[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type"))
        tensors = [torch.cat([words, words.new_zeros(prompts, self.width)]), *others, *pair("embeddings.LayerNorm")]
        for layer in (f"encoder.layer.{index}." for index in range(config.num_hidden_layers)):
            projections = (pair(f"{layer}attention.self.{name}") for name in ("query", "key", "value"))
            tensors += map(torch.cat, zip(*projections, strict=True))
            attention = ["attention.output.dense", "attention.output.LayerNorm"]
            for name in [*attention, "intermediate.dense", "output.dense", "output.LayerNorm"]:
                tensors += pair(layer + name)
        self.pretrained = [tensor.float().to(DEVICE) for tensor in tensors]
        self.weights = nn.ParameterList(tensor.clone() for tensor in self.pretrained)
        self.after_attention = torch.compile(after_attention, dynamic=True) if ON_GPU else after_attention

    @torch.no_grad()
    def reset(self) -> None:
        torch._foreach_copy_(list(self.weights), self.pretrained)
        self.weights[0][self.vocabulary :].normal_()

    def forward(self, batch: Tensors) -> Tensor:
        w, dropout, offsets = list(self.weights), 0.1 * self.training, batch["offsets"].int()
        with autocast():
            x = w[0].index_select(0, batch["ids"]) + w[1].index_select(0, batch["positions"]) + w[2][0]
            x = F.dropout(F.layer_norm(x, (self.width,), w[3], w[4], 1e-12), dropout)
            for at in range(5, len(w), 12):
                qkv = F.linear(x, w[at], w[at + 1]).view(len(x), 3, self.heads, -1)
                mixed = attend(qkv, offsets, MAX_LENGTH, dropout).flatten(1)
                x = self.after_attention(x, mixed, w[at + 2 : at + 12], self.training)
        return x


class GraphedStep:
    """Runs a step eagerly when its shapes are new, and from a CUDA graph afterwards."""

    def __init__(self, step: Callable[[Tensors], Tensor]) -> None:
        self.step = step
        self.graphs: dict[tuple[int, ...], tuple[Tensor, torch.cuda.CUDAGraph, Tensor] | None] = {}
        self.pool = torch.cuda.graph_pool_handle() if ON_GPU else None

    def __call__(self, arrays: Arrays) -> Tensor:
        key = tuple(map(len, arrays.values()))
        flat = torch.from_numpy(np.concatenate(list(arrays.values())).astype(np.int64))

        def run(inputs: Tensor) -> Tensor:
            return self.step(dict(zip(arrays, inputs.split(key), strict=True)))

        if key not in self.graphs or not ON_GPU:
            self.graphs[key] = None
            return run(flat.to(DEVICE))
        captured = self.graphs[key]
        if captured is None:
            static, graph = flat.to(DEVICE), torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self.pool, torch.cuda.current_stream()):
                captured = self.graphs[key] = static, graph, run(static)
        static, graph, out = captured
        static.copy_(flat)
        graph.replay()
        return out
