"""Times relata and PyTorch on the same device, model and data, and prints the ratios.

Needs torch, transformers, peft and scipy.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import hpcl_step
import ops_torch
import sirus_torch
import torch
import transformers
import transformers_step
from common import BF16, DEVICE, ON_GPU, Timing, Workload

ROOT = Path(__file__).resolve().parents[2]
# By part: the rows of relata's benchmark that have a peer.
PARTS = {"model": ["model"], "kernel": ["cosine", "info_nce", "triplet", "attention"]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--model", type=Path, help="a model's folder (default: random weights)")
    parser.add_argument("--shape", choices=["bert", "mistral"], default="bert", help="of the random weights")
    parser.add_argument("--data", type=Path, help="a continual split folder (default: random, of FewRel's shape)")
    parser.add_argument("--speed", type=Path, help="relata's benchmark program, where there is no cargo")
    arguments = parser.parse_args()
    if (arguments.model is None) != (arguments.data is None):
        parser.error("--model and --data go together")
    return arguments


def peer_timings(parts: list[str], model: Path, data: Path) -> Iterator[Timing]:
    if "model" in parts:
        workload = Workload(model, data)
        yield from transformers_step.timings(workload)
        if not workload.is_decoder:
            yield from hpcl_step.timings(workload)
            yield from sirus_torch.timings(workload) if ON_GPU else ()
    if "kernel" in parts:
        yield from ops_torch.timings()


def compare(arguments: argparse.Namespace, scratch: Path) -> None:
    parts = [arguments.only] if arguments.only else list(PARTS)
    if arguments.model:
        model, data = arguments.model.resolve(), arguments.data.resolve()
        inputs = ["--model", model, "--data", data]
    else:
        model, data, inputs = (
            scratch / "model",
            scratch / "data/split",
            ["--workload", scratch, "--shape", arguments.shape],
        )
    program = [arguments.speed.resolve(), "--bench"] if arguments.speed else "cargo bench --bench speed --".split()
    rows = [row for part in parts for row in PARTS[part]]
    command = [*program, *rows, *inputs, "--device", DEVICE, "--json", scratch / "relata.json"]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    table = json.loads((scratch / "relata.json").read_text(encoding="utf-8"))
    ours = {(row["name"], row["size"]): row["seconds"] for row in table["rows"]}

    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{table['device']}; {versions}, in {'bf16' if BF16 else 'f32'}\n")
    print("| Benchmark | Size | Peer | Peer, ms | relata, ms | Ratio |\n|---|---|---|--:|--:|--:|")
    for name, size, peer, theirs in peer_timings(parts, model, data):
        mine = ours[name, size]
        figures = f"{1e3 * theirs:.4g} | {1e3 * mine:.4g} | {theirs / mine:.2f}x"
        print(f"| {name} | {size} | {peer} | {figures} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(parse_arguments(), Path(folder))
