"""What the benchmarks share: running a command with its cost measured, and printing a table."""

from __future__ import annotations

import csv
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

XYEXP = os.environ.get("XYEXP", str(Path(__file__).resolve().parent.parent / "target/release/xyexp"))


@dataclass
class Cost:
    seconds: float
    core_seconds: float
    megabytes: float
    output: str


def measure(command: Sequence[str], folder: Path, cores: int | None = None) -> Cost:
    """Runs a command, on its first `cores` cores if given. Memory is the peak of its largest process."""

    def pin() -> None:
        if cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors, preexec_fn=pin)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{errors.read()}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


class Project:
    """A temporary xyexp project with one experiment."""

    def __init__(self, experiment: dict[str, Any]) -> None:
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        (self.folder / "e.yaml").write_text(json.dumps(experiment))

    def xyexp(self, *arguments: str, cores: int | None = None) -> Cost:
        return measure([XYEXP, *arguments], self.folder, cores)

    def run(self, *arguments: str, cores: int | None = None) -> Cost:
        return self.xyexp("run", "e.yaml", "--json", *arguments, cores=cores)

    def job_seconds(self, stage: str, *arguments: str, cores: int | None = None) -> list[float]:
        """Runs a stage afresh, and returns how long each of its jobs took."""
        jobs = json.loads(self.run(stage, "--force", stage, *arguments, cores=cores).output)["jobs"]
        return [job["seconds"] for job in jobs if job["stage"] == stage]

    def rows(self, stage: str, file: str) -> list[dict[str, str]]:
        with (self.folder / "results/e" / stage / file).open() as table:
            return list(csv.DictReader(table))


def print_row(cells: Iterable[object]) -> None:
    print(
        "|",
        " | ".join(f"{cell:,.{2 if cell < 100 else 0}f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print("|" + "---|" * len(names))
