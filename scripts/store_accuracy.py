"""Five-shot accuracy of a store on a file in FewRel's form, with its checker and without.

It learns some relations, and answers other sentences of those and of up to as many unknown ones.

usage: python3 scripts/store_accuracy.py FILE [--known 20] [--sentences 50] [--draw 1] [-- OPTIONS OF relata learn]
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from facts_accuracy import SHOTS, read_json, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("learn", nargs="*", help="options of relata learn")
    parser.add_argument("--known", type=int, default=20, help="how many relations to learn")
    parser.add_argument("--no-unknown", action="store_true", help="answer only sentences of those")
    parser.add_argument("--sentences", type=int, default=50, help="how many to answer of each relation")
    parser.add_argument("--draw", type=int, default=1)
    parser.add_argument("--relata", default="relata")
    options = parser.parse_intermixed_args()
    data = read_json(options.file)
    generator = random.Random(options.draw)
    labels = generator.sample(sorted(data), len(data))[: options.known * (1 if options.no_unknown else 2)]
    drawn = {label: generator.sample(data[label], SHOTS + options.sentences) for label in labels}
    known = labels[: options.known]
    expected = [label for label in labels for _ in range(options.sentences)]

    with tempfile.TemporaryDirectory() as name:
        store, train, test = (Path(name) / part for part in ("store", "train.json", "test.json"))
        train.write_text(json.dumps({label: drawn[label][:SHOTS] for label in known}))
        test.write_text(json.dumps({label: drawn[label][SHOTS:] for label in labels}))

        def measure(setting: str, *learn: object) -> None:
            started = time.monotonic()
            run(options.relata, "learn", store, *learn)
            learned = time.monotonic()
            answers = map(json.loads, run(options.relata, "predict", store, test, "--top", 1).splitlines())
            rate = len(expected) / (time.monotonic() - learned)
            hits: dict[str, list[bool]] = {}
            for label, answer in zip(expected, answers, strict=True):
                if label in known:
                    hits.setdefault("closed", []).append(answer["top"][0]["relation"] == label)
                    hits.setdefault("known", []).append(answer["relation"] == label)
                else:
                    hits.setdefault("unknown", []).append(answer["relation"] is None)
            scores = ", ".join(f"{key} {100 * sum(each) / len(each):.1f}" for key, each in hits.items())
            print(f"{setting}: {scores}; learn {learned - started:.0f} s, predict {rate:.0f} a second", flush=True)

        names = options.file.with_name("pid2name.json")
        is_described = names.exists() and known[0] in json.loads(names.read_bytes())
        described = ["--relations", names] if is_described else []
        measure("as learned", train, *described, *options.learn)
        if "--checker" not in options.learn:
            measure("without the checker", "--checker", "none")


if __name__ == "__main__":
    main()
