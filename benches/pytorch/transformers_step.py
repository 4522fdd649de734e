"""What a user would write with transformers: bf16 where it is faster, SDPA, fused Adam, and padding to the
longest sentence of a batch. Its loss is simpler than SIRUS's, and it does not cluster."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from common import DEVICE, ON_GPU, Timing, Workload, autocast, median_seconds, seconds_of
from peft import LoraConfig, get_peft_model


def timings(workload: Workload) -> Iterator[Timing]:
    model, texts, batch = workload.load(), workload.test_sentences(), 8 if workload.is_decoder else 16
    if workload.is_decoder:
        model = get_peft_model(model, LoraConfig(r=8, lora_alpha=16, lora_dropout=0.05, target_modules="all-linear"))
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 1e-5, fused=True)
    bulk = min(len(texts), (4096 if ON_GPU else 256) // (8 if workload.is_decoder else 1))
    random = np.random.default_rng(0)

    def encode(sequences: list[list[int]]) -> torch.Tensor:
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(s) for s in sequences], batch_first=True).to(DEVICE)
        mask = (ids != 0).long()
        with autocast():
            states = model(input_ids=ids, attention_mask=mask).last_hidden_state
        return F.normalize((states * mask[..., None]).sum(1).float(), dim=1)

    @torch.inference_mode()
    def encode_all(count: int) -> torch.Tensor:
        # Sorting by length leaves little padding.
        ordered, size = sorted(texts[:count], key=len), 32 * batch if ON_GPU else 32
        return torch.cat([encode(ordered[start : start + size]) for start in range(0, count, size)]).cpu()

    def step(seen: int) -> None:
        labels, slots = np.unique(random.integers(seen, size=batch), return_inverse=True)
        z = encode([texts[index] for index in random.integers(len(texts), size=batch)])
        d = encode([workload.descriptions[label] for label in labels])
        with torch.no_grad():
            encode(workload.descriptions[:seen]).cpu()
        optimizer.zero_grad()
        F.cross_entropy(z @ d.T / 0.05, torch.as_tensor(slots, device=DEVICE)).backward()
        optimizer.step()

    model.eval()
    for name, count in (("encode", bulk), ("encode one", 1)):
        yield Timing(name, f"{count} sentences", "transformers", median_seconds(partial(encode_all, count)))
    model.train()
    for seen in (min(seen, len(workload.descriptions)) for seen in (10, 80)):
        warm, timed = (8, 32) if ON_GPU else (2, 8)
        times = [seconds_of(partial(step, seen)) for _ in range(warm + timed)]
        yield Timing("step", f"{seen} relations seen", "transformers", statistics.mean(times[warm:]))
