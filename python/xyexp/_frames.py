"""The command's output as DataFrames. pandas is imported only here and only when called, since plugins need none."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

TEXT_COLUMNS = ("key", "reason")


def plain(data: Any) -> DataFrame:
    from pandas import DataFrame

    return DataFrame(data)


def with_axes(rows: Sequence[Mapping[str, Any]]) -> DataFrame:
    """Rows that have a `stage` and `axes`, with a column for each axis after the stage."""
    own = dict.fromkeys(name for row in rows for name in row if name != "axes")
    columns = {"stage": [row["stage"] for row in rows]}
    for axis in dict.fromkeys(axis for row in rows for axis in row["axes"]):
        columns[f"axis_{axis}" if axis in own else axis] = typed([row["axes"].get(axis) for row in rows])
    for name in own:
        missing = None if name in TEXT_COLUMNS else math.nan
        columns[name] = [missing if row.get(name) is None else row[name] for row in rows]
    return plain(columns)


def typed(labels: Sequence[str | None]) -> list[Any]:
    """An axis as numbers, or as truth values, if all its labels are. None stands for a row without that axis."""
    try:
        values = {label: json.loads(label) for label in set(labels) if label is not None}
    except ValueError:
        return list(labels)
    if all(isinstance(value, (int, float)) for value in values.values()):
        return [None if label is None else values[label] for label in labels]
    return list(labels)


def from_csv(text: bytes) -> DataFrame:
    import pandas

    # Labels such as `NA` and `null` stay text.
    options: dict[str, Any] = {"keep_default_na": False, "na_values": ["", "NaN", "nan"], "low_memory": False}
    # Before 3.1, pandas gets the last digits wrong unless it is asked.
    if tuple(map(int, pandas.__version__.split(".")[:2])) < (3, 1):
        options["float_precision"] = "round_trip"
    frame: DataFrame = pandas.read_csv(io.BytesIO(text), **options)
    return frame
