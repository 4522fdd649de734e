"""The device, the clock and the data that every PyTorch program here uses."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, PreTrainedModel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ON_GPU = DEVICE == "cuda"
# On a processor that only emulates bf16, f32 is much the faster choice.
BF16 = ON_GPU or torch.cpu._is_avx512_bf16_supported()

if ON_GPU:
    torch.cuda.set_stream(torch.cuda.Stream())  # graphs cannot be captured on the default stream
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN attention plans anew for every padded length


class Timing(NamedTuple):
    """`name` and `size` are those of the matching row of relata's benchmark."""

    name: str
    size: str
    peer: str
    seconds: float


def autocast() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=BF16, cache_enabled=False)


def synchronize() -> None:
    if ON_GPU:
        torch.cuda.synchronize()


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def median_seconds(work: Callable[[], object]) -> float:
    """As in relata's benchmark: at least three runs and 0.15 s, once warm."""
    for _ in range(3 if ON_GPU else 1):
        seconds_of(work)
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.15:
        times.append(seconds_of(work))
    return statistics.median(times)


@dataclass
class Example:
    relation: int
    sentence: list[int]
    head: list[int]
    tail: list[int]


class Workload:
    """A model's folder and a continual split folder, tokenised."""

    def __init__(self, model: Path, data: Path) -> None:
        self.model, self.data = model, data
        self.config = AutoConfig.from_pretrained(model)
        self.is_decoder = self.config.model_type != "bert"
        self.tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        self.cls, self.sep, self.mask = (self.tokenizer.token_to_id(token) for token in ("[CLS]", "[SEP]", "[MASK]"))
        self.train, self.test = self.examples("train_0.txt"), self.examples("test_0.txt")
        descriptions = self.ids([row[2] for row in self.rows("../relation_description.txt")])
        self.descriptions = descriptions if self.is_decoder else [[self.cls, *ids, self.sep] for ids in descriptions]

    def load(self) -> PreTrainedModel:
        """A folder without weights gets random ones. A decoder's are frozen, so they can be bf16."""
        settings = {"dtype": torch.bfloat16 if self.is_decoder and BF16 else torch.float32}
        settings |= {} if self.is_decoder else {"add_pooling_layer": False}
        self.config.use_cache = False
        if any(self.model.glob("*.safetensors")):
            return AutoModel.from_pretrained(self.model, config=self.config, **settings).to(DEVICE)
        with torch.device(DEVICE):
            return AutoModel.from_config(self.config, **settings)

    def rows(self, name: str) -> list[list[str]]:
        with open(self.data / name, encoding="utf-8") as lines:
            return [line.split("\t") for line in lines]

    def ids(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch(texts, add_special_tokens=False)]

    def examples(self, name: str) -> list[Example]:
        rows = self.rows(name)
        columns = (self.ids([row[column] for row in rows]) for column in (2, 3, 5))
        return [Example(int(row[0]) - 1, *ids) for row, *ids in zip(rows, *columns, strict=True)]

    def template(self, example: Example, first_prompt: int) -> tuple[list[int], int]:
        """The token ids and the position of the mask. The soft prompts are the twelve ids from `first_prompt`."""
        v = [range(first_prompt + start, first_prompt + start + 3) for start in (0, 3, 6, 9)]
        left = [self.cls, *example.sentence[:200], *v[0], *example.head, *v[1]]
        return [*left, self.mask, *v[2], *example.tail, *v[3], self.sep], len(left)

    def test_sentences(self) -> list[list[int]]:
        if not self.is_decoder:
            return [self.template(example, first_prompt=5)[0] for example in self.test]
        return self.ids(
            [f'{r[2]} The relation between " {r[3]} " and " {r[5]} " is :' for r in self.rows("test_0.txt")]
        )
