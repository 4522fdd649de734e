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
from transformers import AutoConfig

ROOT = Path(__file__).resolve().parents[2]
PARTS = ["model", "kernel"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--model", type=Path, help="a model's folder (default: random weights)")
    parser.add_argument("--shape", choices=["bert", "mistral"], default="bert", help="of the random weights")
    parser.add_argument("--data", type=Path, help="a continual split folder (default: random, of FewRel's shape)")
    parser.add_argument("--speed", type=Path, help="relata's benchmark program, where there is no cargo")
    parser.add_argument("--json", type=Path, help="also write the rows to this file, each as it comes")
    arguments = parser.parse_args()
    if (arguments.model is None) != (arguments.data is None):
        parser.error("--model and --data go together")
    return arguments


def rows_with_a_peer(part: str, is_decoder: bool) -> list[str]:
    """As filters for relata's benchmark. Only BERT's seed has a peer, and only on a GPU."""
    if part == "kernel":
        return ["cosine", "info_nce", "triplet", "attention"]
    return ["encode", "step", "seed"] if ON_GPU and not is_decoder else ["encode", "step"]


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
    parts = [arguments.only] if arguments.only else PARTS
    if arguments.model:
        model, data = arguments.model.resolve(), arguments.data.resolve()
        inputs = ["--model", model, "--data", data]
        is_decoder = AutoConfig.from_pretrained(model).model_type != "bert"
    else:
        model, data = scratch / "model", scratch / "data/split"
        inputs = ["--workload", scratch, "--shape", arguments.shape]
        is_decoder = arguments.shape != "bert"
    program = [arguments.speed.resolve(), "--bench"] if arguments.speed else "cargo bench --bench speed --".split()
    rows = [row for part in parts for row in rows_with_a_peer(part, is_decoder)]
    command = [*program, *rows, *inputs, "--device", DEVICE, "--json", scratch / "relata.json"]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    table = json.loads((scratch / "relata.json").read_text(encoding="utf-8"))
    ours = {(row["name"], row["size"]): row["seconds"] for row in table["rows"]}

    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{table['device']}; {versions}, in {'bf16' if BF16 else 'f32'}\n")
    print("| Benchmark | Size | Peer | Peer, ms | relata, ms | Ratio |\n|---|---|---|--:|--:|--:|")
    compared = []
    for name, size, peer, theirs in peer_timings(parts, model, data):
        mine = ours[name, size]
        figures = f"{1e3 * theirs:.4g} | {1e3 * mine:.4g} | {theirs / mine:.2f}x"
        print(f"| {name} | {size} | {peer} | {figures} |", flush=True)
        compared.append({"name": name, "size": size, "peer": peer, "peer_seconds": theirs, "seconds": mine})
        if arguments.json:
            record = {"device": table["device"], "versions": versions, "rows": compared}
            arguments.json.write_text(json.dumps(record, indent=2), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(parse_arguments(), Path(folder))
