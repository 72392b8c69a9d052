"""What a plugin is handed, and how it hands back its result."""

from __future__ import annotations

import csv
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import ArrayLike, NDArray

from ._command import Error
from ._configurations import ANGLES, LOG_DENSITY, TEMPERATURES, Configurations, load


@dataclass(frozen=True)
class Input:
    """The files of one job that this job reads."""

    path: Path
    axes: dict[str, str]
    """Its labels on the gathered axes."""

    def configurations(self) -> Configurations:
        return load({file.name: file for file in self.path.iterdir()}, f"the input {self.path.name}")


class Job:
    """One job of a plugin. The working folder is where it leaves its result."""

    def __init__(self, described: Mapping[str, Any]) -> None:
        self._described = described
        self.params: dict[str, Any] = described["params"]
        self.cpus: int = described["cpus"]
        self.device: str = described["device"]
        self.checkpoint = Path(described["checkpoint"])
        """A folder that outlasts an interruption."""

    @property
    def system(self) -> dict[str, Any]:
        """The spin system of its input configurations or model, such as {"model": "clock", "states": 6}."""
        return dict(self._stated("system", "that has configurations or a model among its inputs"))

    @property
    def seed(self) -> int:
        return int(self._stated("seed", "of a model"))

    @property
    def size(self) -> int:
        return int(self._stated("size", "of a model"))

    @property
    def temperatures(self) -> list[float]:
        return [float(value) for value in self._stated("temperatures", "that samples a model")]

    @property
    def samples(self) -> int:
        return int(self._stated("samples", "that samples a model"))

    def _stated(self, key: str, which: str) -> Any:
        if key not in self._described:
            raise AttributeError(f"only a job {which} has `{key}`; a plugin's own parameters are in job.params")
        return self._described[key]

    def inputs(self, name: str) -> list[Input]:
        """Each job of an input that is gathered or a list; none if the stage does not give it."""
        given = self._described["inputs"].get(name, [])
        if isinstance(given, str):
            return [Input(Path(given), {})]
        return [Input(Path(one["path"]), one["axes"]) for one in given]

    def input(self, name: str) -> Input:
        """An input that is a single job."""
        found = self.inputs(name)
        if not found:
            raise LookupError(f"there is no input `{name}`; this job has {list(self._described['inputs'])}")
        if len(found) > 1:
            raise LookupError(f"the input `{name}` has {len(found)} jobs; read them with job.inputs({name!r})")
        return found[0]

    def progress(self, done: int, total: int, remark: str = "") -> None:
        """Shows how far the job is in its bar."""
        Path(self._described["progress"]).write_text(" ".join([f"{done}/{total}", *remark.split()]), "utf-8")

    @contextmanager
    def saving_checkpoint(self, name: str) -> Iterator[Path]:
        """Gives a path to write to, which becomes `checkpoint / name` at the end. A kill never leaves half a file."""
        target = self.checkpoint / name
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=self.checkpoint) as folder:
            yield Path(folder, target.name)
            # The writer may have added an ending, as numpy.save does.
            for written in Path(folder).iterdir():
                with written.open("rb") as file:
                    os.fsync(file.fileno())
                written.replace(target.with_name(written.name))

    def new_angles(self, temperatures: ArrayLike, samples: int, size: int) -> NDArray[np.float32]:
        """The result's configurations as an array to fill, [temperatures, samples, L, L]. What stays NaN is refused."""
        temperatures = np.asarray(temperatures, np.float64).reshape(-1)
        np.save(TEMPERATURES, temperatures)
        angles: NDArray[np.float32] = open_memmap(ANGLES, "w+", np.float32, (len(temperatures), samples, size, size))
        angles[:] = np.nan
        return angles

    def new_log_density(self) -> NDArray[np.float64]:
        """The log density of each configuration of `new_angles`, as an array to fill. What stays NaN is refused."""
        log_density: NDArray[np.float64] = open_memmap(LOG_DENSITY, "w+", np.float64, np.load(ANGLES, "r").shape[:2])
        log_density[:] = np.nan
        return log_density

    def save_table(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Writes a CSV file, which the report draws. A column `NAME_error` gives the error bars of `NAME`."""
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow(columns)
            table.writerows(rows)

    def save_summary(self, **numbers: float) -> None:
        """Adds to the numbers that `xyexp compare` shows for this job."""
        file = Path("summary.json")
        earlier = json.loads(file.read_bytes()) if file.exists() else {}
        file.write_text(json.dumps(earlier | {name: float(number) for name, number in numbers.items()}))


def job() -> Job:
    """The job that xyexp has started this program for."""
    if "XYEXP_JOB" not in os.environ:
        raise Error("xyexp.job() works only in a plugin that `xyexp run` has started")
    return Job(json.loads(Path(os.environ["XYEXP_JOB"]).read_bytes()))
