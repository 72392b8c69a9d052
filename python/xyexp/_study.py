"""An experiment file, seen through the `xyexp` command."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _frames
from ._command import call
from ._configurations import Configurations, load

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Study:
    """An experiment with its overrides. `xyexp.open` makes one.

    Keyword arguments such as `gamma=0` choose jobs by their labels; write `**{"lambda": 10}` for a word of Python's.
    """

    file: str
    folder: Path
    """The working folder when it was opened."""
    _overrides: tuple[str, ...]
    _cache: tuple[str, ...]
    _past_run: tuple[str, ...]

    def run(self, *stages: str, **options: object) -> DataFrame:
        """Runs what is stale, and returns a row for each job. Options are those of `xyexp run`, such as `jobs=4`."""
        return _frames.with_axes(self._json("run", *stages, options=self._present() + flags(options))["jobs"])

    def plan(self, *stages: str) -> DataFrame:
        """A row for each job, which says whether it is stale now, and why."""
        return _frames.with_axes(self._json("plan", *stages, options=self._present())["jobs"])

    def history(self) -> DataFrame:
        """A row for each run of the file, oldest first."""
        return _frames.plain(self._json("history", options=())["runs"])

    def compare(self, *stages: str, runs: Iterable[int | str] = ()) -> DataFrame:
        """The summaries, averaged over `seed`; with `runs`, those of several past runs beside what differs."""
        options = flags({"run": runs}) or self._reading()
        return _frames.with_axes(self._json("compare", *stages, options=options))

    def table(self, stage: str, name: str | None = None, /, **labels: object) -> DataFrame:
        """A stage's CSV file, joined over its axes. `name` may be left out if it has only one."""
        names = [stage] if name is None else [stage, name]
        return _frames.from_csv(self._call("table", *names, options=("--verbatim", *self._reading(labels))))

    def files(self, stage: str, /, **labels: object) -> dict[str, Path]:
        """The files of one job by name. They lie in the cache, checked and read-only."""
        jobs = self._json("files", stage, options=self._reading(labels))["jobs"]
        if len(jobs) != 1:
            choices = {axis: list(dict.fromkeys(job["axes"][axis] for job in jobs)) for axis in jobs[0]["axes"]}
            open_axes = "; ".join(f"{axis} is {' or '.join(own)}" for axis, own in choices.items() if len(own) > 1)
            raise LookupError(f"`{stage}` has {len(jobs)} jobs, so choose one by keyword: {open_axes}")
        return {name: Path(path) for name, path in jobs[0]["files"].items()}

    def configurations(self, stage: str, /, **labels: object) -> Configurations:
        """The configurations of one job, mapped from the cache and not copied."""
        return load(self.files(stage, **labels), f"`{stage}`")

    def _present(self) -> tuple[str, ...]:
        if self._past_run:
            raise ValueError("a past run can only be read; open the file without `run` to run or plan it")
        return self._overrides

    def _reading(self, labels: Mapping[str, object] | None = None) -> tuple[str, ...]:
        where = (f"--where={axis}={label_text(label)}" for axis, label in (labels or {}).items())
        return (*self._overrides, *self._past_run, *where)

    def _json(self, command: str, *names: str, options: tuple[str, ...]) -> Any:
        return json.loads(self._call(command, *names, options=("--json", *options)))

    def _call(self, command: str, *names: str, options: tuple[str, ...]) -> bytes:
        return call([command, *self._cache, *options, "--", self.file, *names], self.folder)


def open(
    file: str | os.PathLike[str],
    *,
    set: Mapping[str, object] | None = None,
    sweep: Mapping[str, object] | None = None,
    cache: str | os.PathLike[str] | None = None,
    run: int | str | None = None,
) -> Study:
    """Opens an experiment file. The keywords mean what `--set`, `--sweep`, `--cache` and `--run` do."""
    overrides = [f"--set={name}={as_yaml(value)}" for name, value in (set or {}).items()]
    overrides += [f"--sweep={name}={','.join(map(as_yaml, listed(values)))}" for name, values in (sweep or {}).items()]
    cache = cache and os.path.expanduser(cache)
    return Study(os.path.expanduser(file), Path.cwd(), tuple(overrides), flags({"cache": cache}), flags({"run": run}))


def listed(values: object) -> list[object]:
    """Several values as they are, and one, be it text, as a list of one."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, (str, Mapping)) else [values]


def as_yaml(value: object) -> str:
    """JSON is YAML, and its quotes keep text as text."""
    return json.dumps(value, default=as_plain, ensure_ascii=False)


def as_plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # NumPy's arrays and scalars have `tolist`; a range has not.
    return value.tolist() if hasattr(value, "tolist") else list(value)


def label_text(label: object) -> str:
    return label if isinstance(label, str) else as_yaml(label)


def flags(options: Mapping[str, object]) -> tuple[str, ...]:
    """`keep_going=True, force=["a", "b"]` as `--keep-going --force=a --force=b`."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            raise TypeError(f"`{name}` takes no mapping here; `set` and `sweep` belong to xyexp.open")
        elif value is not None and value is not False:
            words += [f"{flag}={one}" for one in listed(value)]
    return tuple(words)
