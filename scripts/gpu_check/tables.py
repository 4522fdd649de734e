"""The results so far, as the tables of docs/performance.md."""

import json
from pathlib import Path
from typing import Any

# The columns of the table of cards: a heading, and the benchmark's row.
HEADLINES = {
    "SIRUS step, 10 relations": ("step", "10 relations seen"),
    "SIRUS step, 80 relations": ("step", "80 relations seen"),
    "SIRUS seed": ("seed", "later"),
    "`relata` seed": ("seed", "later, method relata"),
    "Encoding 4,096 sentences": ("encode", "4096 sentences"),
    "Encoding one": ("encode one", "1 sentences"),
    "HPCL step": ("episodic step", "4 x 10-way 1-shot"),
}


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [headings, ["---"] * len(headings), *rows])


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1e3 * seconds:.2f} ms"


def card_row(state: dict[str, Any], results: Path) -> str:
    try:
        rows = json.loads((results / "model.json").read_text(encoding="utf-8"))["rows"]
    except (FileNotFoundError, json.JSONDecodeError):
        return ""
    times = {(row["name"], row["size"]): duration(row["seconds"]) for row in rows}
    cells = [state["card"], state["commit"], *(times.get(row, "") for row in HEADLINES.values())]
    return table(["Card", "Commit", *HEADLINES], [cells])


def verdicts(state: dict[str, Any]) -> str:
    rows = [[name, job["verdict"], f"{job['seconds']:.0f}"] for name, job in state["jobs"].items()]
    return table(["Check", "Result", "Seconds"], rows)


def tables_in(log: Path) -> str:
    """Every program here prints Markdown. A blank line ends each table."""
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.exists() else []
    found = ""
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line.startswith("|"):
            found += line + ("\n" if following.startswith("|") else "\n\n")
    return found


def page(state: dict[str, Any], results: Path) -> str:
    sections = {"Headlines": card_row(state, results), "Checks": verdicts(state)}
    sections |= {name: tables_in(results / f"{name}.log") for name in state["jobs"]}
    body = "".join(f"## {name}\n\n{text.strip()}\n\n" for name, text in sections.items() if text)
    return f"# {state['card']}, commit {state['commit']}\n\n{body}"
