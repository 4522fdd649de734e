"""The budget and the resuming, with shell commands for jobs."""

import json
import tempfile
import time
import unittest
from pathlib import Path

import run
from jobs import Job


class RunJobs(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.results = Path(folder.name)

    def job(self, name: str, script: str, seconds: int = 1) -> Job:
        return Job(name, ["sh", "-c", f'cd "$0" && echo {name} >> started && {script}', self.results], seconds)

    def run_jobs(self, jobs: list[Job], seconds: float, retry: bool = False) -> list[str]:
        """The verdicts, as they were saved."""
        state = run.load_state(self.results, "card", "abc1234")
        run.run_jobs(jobs, state, self.results, time.monotonic() + seconds, retry)
        saved = json.loads((self.results / "checks.json").read_text())
        return [job["verdict"] for job in saved["jobs"].values()]

    def started(self) -> list[str]:
        return (self.results / "started").read_text().split()

    def test_a_second_run_does_only_what_is_left(self) -> None:
        jobs = [self.job("good", "true"), self.job("long", "true", seconds=500), self.job("bad", "false")]
        self.assertEqual(self.run_jobs(jobs, 100), [run.PASSED, run.WAITING, run.FAILED])
        self.assertEqual(self.run_jobs(jobs, 1000), [run.PASSED, run.PASSED, run.FAILED])
        self.run_jobs(jobs, 1000, retry=True)
        self.assertEqual(self.started(), ["good", "bad", "long", "bad"])

    def test_a_job_is_stopped_at_the_deadline_and_what_follows_it_waits(self) -> None:
        train, evaluate = self.job("train", "test -e saved || { touch saved; sleep 600; }"), self.job("eval", "true")
        train.resumes = True
        evaluate.after = "train"
        self.assertEqual(self.run_jobs([train, evaluate], 2), [run.UNFINISHED, "needs train"])
        self.assertEqual(self.run_jobs([train, evaluate], 100), [run.PASSED, run.PASSED])

    def test_the_page_has_the_cards_row_and_each_jobs_tables(self) -> None:
        rows = [{"name": "step", "size": "80 relations seen", "seconds": 0.0034}]
        (self.results / "model.json").write_text(json.dumps({"rows": rows}))
        self.run_jobs([self.job("model", r"printf 'noise\n| a |\nnoise\n| b |\n'")], 100)
        page = (self.results / "results.md").read_text()
        self.assertIn("| card | abc1234 |  | 3.40 ms |", page)
        self.assertIn("## model\n\n| a |\n\n| b |\n", page)

    def test_another_cards_results_are_left_alone(self) -> None:
        self.run_jobs([self.job("good", "true")], 100)
        with self.assertRaisesRegex(SystemExit, "name another folder"):
            run.load_state(self.results, "other card", "abc1234")
