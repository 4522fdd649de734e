#!/usr/bin/env python3
"""Tests and measures a GPU within a time budget, most important first. Run it again to go on.

It writes checks.json, results.md and a log for each job into the results folder, after every job.
"""

import argparse
import gzip
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tables
from jobs import Job, Plan

PASSED, FAILED, UNFINISHED, WAITING = "passed", "FAILED", "unfinished", "not started"


def parse_arguments() -> argparse.Namespace:
    def absolute(path: str) -> Path:
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=absolute, help="the results folder (default: results, beside this)")
    parser.add_argument("--minutes", type=float, default=5, help="the time budget (default: 5)")
    parser.add_argument("--model", type=absolute, help="a folder with bert-base-uncased")
    parser.add_argument(
        "--data", type=absolute, help="a folder with CFRLFewRel, FewRel and, if you have it, CFRLTacred"
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="run only the jobs whose names match")
    parser.add_argument("--retry", action="store_true", help="run the jobs that failed again")
    arguments = parser.parse_args()
    for folder in (arguments.model, arguments.data):
        if folder and not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return arguments


def replace(path: Path, contents: bytes) -> None:
    """A kill leaves the old file or the new one."""
    draft = path.with_name(path.name + ".part")
    draft.write_bytes(contents)
    draft.replace(path)


def unzip_programs() -> None:
    for archive in Path().glob("*.gz"):
        program = archive.with_suffix("")
        replace(program, gzip.decompress(archive.read_bytes()))
        program.chmod(0o755)


def card_name() -> str:
    report = subprocess.run(["./relata", "doctor"], capture_output=True, text=True)
    found = re.search(r"^cuda:0 +([^,]+),.*: works$", report.stdout, re.MULTILINE)
    if not found:
        sys.exit(f"{report.stdout}{report.stderr}error: this host has no GPU that works")
    return found[1]


def load_state(results: Path, card: str, commit: str) -> dict[str, Any]:
    path = results / "checks.json"
    if not path.exists():
        if (results / "results.md").exists():
            sys.exit(f"error: {results} has a results.md that is not ours; name another folder")
        return {"format_version": 1, "card": card, "commit": commit, "jobs": {}}
    state: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    if (state["card"], state["commit"]) != (card, commit):
        sys.exit(f"error: {results} is from {state['card']} at commit {state['commit']}; name another folder")
    return state


def save_state(results: Path, state: dict[str, Any]) -> None:
    replace(results / "checks.json", json.dumps(state, indent=2).encode())
    replace(results / "results.md", tables.page(state, results).encode())


def run_job(job: Job, log: Path, seconds: float) -> str:
    with log.open("wb") as output:
        # In a process group of its own, so that its children stop with it.
        process = subprocess.Popen(
            job.command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | job.environment,
            start_new_session=True,
        )
        try:
            return PASSED if process.wait(seconds) == 0 else FAILED
        except subprocess.TimeoutExpired:
            return UNFINISHED
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def run_jobs(jobs: Iterable[Job], state: dict[str, Any], results: Path, deadline: float, retry: bool) -> None:
    for job in jobs:
        record = state["jobs"].setdefault(job.name, {"verdict": WAITING, "seconds": 0})
        if record["verdict"] == PASSED or (record["verdict"] == FAILED and not retry):
            continue
        started = time.monotonic()
        left = deadline - started
        needed = 1 if job.resumes else job.seconds
        if record["verdict"] == UNFINISHED and not job.resumes:
            # It was cut off, so it needs more time than it had.
            needed = max(needed, 1.5 * record["seconds"])
        if job.lacks:
            record["verdict"] = f"needs {job.lacks}"
        elif job.after and state["jobs"].get(job.after, {}).get("verdict") != PASSED:
            record["verdict"] = f"needs {job.after}"
        elif left >= needed:
            print(f"{job.name}: ", end="", flush=True)
            # One that hangs must not take all the others' time.
            limit = left if job.resumes else min(left, 4 * needed)
            record["verdict"] = run_job(job, results / f"{job.name}.log", limit)
            record["seconds"] = time.monotonic() - started + (record["seconds"] if job.resumes else 0)
            print(record["verdict"], flush=True)
        save_state(results, state)


def main() -> None:
    arguments = parse_arguments()
    deadline = time.monotonic() + 60 * arguments.minutes
    here = Path(__file__).resolve().parent
    results = arguments.results or here / "results"
    os.chdir(here)
    os.environ["PATH"] += os.pathsep + os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"
    os.environ["RELATA_REQUIRE_GPU"] = "1"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))

    unzip_programs()
    state = load_state(results, card_name(), Path("commit.txt").read_text(encoding="utf-8").strip())
    results.mkdir(parents=True, exist_ok=True)
    jobs = Plan(results, arguments.model, arguments.data).jobs()
    run_jobs((job for job in jobs if re.search(arguments.only, job.name)), state, results, deadline, arguments.retry)

    verdicts = [job["verdict"] for job in state["jobs"].values()]
    print(f"\n{tables.verdicts(state)}\nThe tables are in {results / 'results.md'}.")
    if WAITING in verdicts or UNFINISHED in verdicts:
        print("Run the same command again to go on. A long job waits for a run with enough --minutes.")
    sys.exit(FAILED in verdicts)


if __name__ == "__main__":
    main()
