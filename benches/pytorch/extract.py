"""Times `relata extract` beside the same pipeline in transformers, on one sentence a paragraph.

The peer tags the entities, scores each pair whose types fit by its nearness to the store's examples, and asks the
store's checker about the nearest three relations. It asks about the reverse of a claim that is not plainly false.
Its batches are sorted by length, and its weights are bf16 where the device multiplies in that.

usage: python benches/pytorch/extract.py STORE SENTENCES.txt [--relata PATH] [--finder HUB_ID|DIR]
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from common import BF16, DEVICE, ON_GPU, seconds_of
from peft import PeftModel
from transformers import AutoModel, AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

BATCH = 512 if ON_GPU else 32
SHORTLIST = 3
PLAINLY_FALSE = -3.0
TYPES = {"PER": "person", "ORG": "organisation", "LOC": "location", "MISC": "miscellaneous"}


class Pair(NamedTuple):
    text: str
    head: str
    tail: str


class Model:
    def __init__(self, kind: type[AutoModel], name: str | Path, adapter: Path | None = None) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        model = kind.from_pretrained(name)
        if adapter:
            model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
        self.model = model.to(DEVICE, torch.bfloat16 if BF16 else torch.float32).eval()

    def batches(self, texts: list[Any]) -> Iterator[tuple[list[int], Any, Any]]:
        """For each batch: the numbers of its texts, their tokens, and the model's first output."""
        order = sorted(range(len(texts)), key=lambda number: len("".join(texts[number])))
        for start in range(0, len(order), BATCH):
            numbers = order[start : start + BATCH]
            tokens = self.tokenizer([texts[n] for n in numbers], padding=True, truncation=True, return_tensors="pt")
            yield numbers, tokens, self.model(**tokens.to(DEVICE))[0]


class Pipeline:
    def __init__(self, store: Path, relations: list[dict[str, Any]], finder: str) -> None:
        self.finder = Model(AutoModelForTokenClassification, finder)
        self.encoder = Model(AutoModel, next(store.glob("model-*")))
        adapter = next(store.glob("checker-adapter-*"), None)
        self.checker = Model(AutoModelForSequenceClassification, next(store.glob("checker-[0-9]*")), adapter)
        self.checks = [relation["checked"] for relation in relations]
        lines = next(store.glob("knowledge-*/examples.jsonl")).read_text(encoding="utf-8").splitlines()
        examples = [json.loads(line) for line in lines]
        means = []
        for relation in relations:
            own = [example for example in examples if example["relation"] == relation["id"]]
            means.append(self.vectors([Pair(e["text"], e["h"]["name"], e["t"]["name"]) for e in own]).mean(0))
        self.centre = torch.stack(means).mean(0)
        self.prototypes = torch.nn.functional.normalize(torch.stack(means) - self.centre)

    def entities(self, sentences: list[str]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """Each sentence, with the name and the type of each of its entities."""
        labels = self.finder.model.config.id2label
        for numbers, tokens, logits in self.finder.batches(sentences):
            for number, encoding, tags in zip(numbers, tokens.encodings, logits.argmax(-1).tolist(), strict=True):
                found: list[list[Any]] = []
                last_word, is_open = None, False
                for word, (start, end), tag in zip(encoding.word_ids, encoding.offsets, tags, strict=True):
                    position, _, kind = labels[tag].partition("-")
                    if word is not None and is_open and (word == last_word or position == "I"):
                        found[-1][1] = end
                    elif word != last_word:
                        is_open = word is not None and position != "O"
                        found += [[start, end, TYPES.get(kind, kind)]] if is_open else []
                    last_word = word
                yield sentences[number], [(sentences[number][start:end], kind) for start, end, kind in found]

    def vectors(self, pairs: list[Pair]) -> torch.Tensor:
        tokenizer = self.encoder.tokenizer
        texts = [f"{text} {head} {tokenizer.mask_token} {tail}" for text, head, tail in pairs]
        vectors = torch.empty(len(pairs), self.encoder.model.config.hidden_size, device=DEVICE)
        for numbers, tokens, states in self.encoder.batches(texts):
            vectors[numbers] = states[tokens.input_ids == tokenizer.mask_token_id].float()
        return vectors

    def log_odds(self, claims: list[tuple[Pair, int]]) -> list[float]:
        texts = [(p.text, self.checks[n]["statement"].format(head=p.head, tail=p.tail) + ".") for p, n in claims]
        entailment = self.checker.model.config.label2id["entailment"]
        odds = torch.empty(len(claims), device=DEVICE)
        for numbers, _, logits in self.checker.batches(texts):
            odds[numbers] = logits.float().softmax(-1)[:, entailment].logit()
        return odds.tolist()

    def facts(self, sentences: list[str]) -> list[tuple[Pair, int]]:
        pairs, allowed = [], []
        for text, entities in self.entities(sentences):
            for (head, head_type), (tail, tail_type) in itertools.permutations(entities, 2):
                fits = [head_type in check["head_types"] and tail_type in check["tail_types"] for check in self.checks]
                if any(fits) and head != tail:
                    pairs.append(Pair(text, head, tail))
                    allowed.append(fits)
        ranks = ((self.vectors(pairs) - self.centre) @ self.prototypes.T).argsort(descending=True).tolist()
        claims = []
        for pair, fits, ranked in zip(pairs, allowed, ranks, strict=True):
            claims += [(pair, number) for number in ranked if fits[number]][:SHORTLIST]
        open_claims = [(c, odds) for c, odds in zip(claims, self.log_odds(claims), strict=True) if odds > PLAINLY_FALSE]
        reverses = self.log_odds([(Pair(p.text, p.tail, p.head), number) for (p, number), _ in open_claims])
        return [claim for (claim, odds), reverse in zip(open_claims, reverses, strict=True) if odds > max(reverse, 0)]


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("sentences", type=Path, help="one a line")
    parser.add_argument("--relata", default="relata")
    parser.add_argument("--finder", default="dslim/bert-base-NER")
    options = parser.parse_args()
    sentences = options.sentences.read_text(encoding="utf-8").splitlines()

    def relata(*arguments: object, text: str = "") -> str:
        command = [options.relata, *map(str, arguments)]
        return subprocess.run(command, input=text, check=True, capture_output=True, text=True).stdout

    def extraction_seconds(sentences: list[str]) -> float:
        with tempfile.NamedTemporaryFile("w", suffix=".txt", encoding="utf-8") as file:
            file.write("\n\n".join(sentences))
            file.flush()
            arguments = ("extract", options.store, file.name, "--finder", options.finder, "--device", DEVICE)
            return seconds_of(lambda: relata(*arguments))

    # Neither side's time includes loading its models.
    start = min(extraction_seconds(sentences[:1]) for _ in range(2))
    ours = extraction_seconds(sentences) - start
    relations = json.loads(relata("relations", options.store, "--json"))["relations"]
    pipeline = Pipeline(options.store, relations, options.finder)
    pipeline.facts(sentences[:BATCH])
    theirs = seconds_of(lambda: pipeline.facts(sentences))
    print("| Sentences | transformers | relata | Ratio | relata's start |\n|--:|--:|--:|--:|--:|")
    print(f"| {len(sentences)} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.2f}x | {start:.2f} s |")


if __name__ == "__main__":
    main()
