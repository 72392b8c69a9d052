"""The files of a set of configurations, as arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ANGLES = "angles.npy"
TEMPERATURES = "temperatures.npy"
LOG_DENSITY = "log_density.npy"
LOG_WEIGHT = "log_weight.npy"


@dataclass(frozen=True, eq=False)
class Configurations:
    """Spin configurations. The arrays over samples are mapped from the disk and read-only."""

    angles: NDArray[np.float32]
    """Radians, of the shape [temperatures, samples, L, L]."""
    temperatures: NDArray[np.float64]
    log_density: NDArray[np.float64] | None
    """Of the shape [temperatures, samples], if their model has a density."""
    log_weight: NDArray[np.float64] | None
    """Of the same shape, if they were reweighted. Every mean over them must then use the weights."""


def load(files: Mapping[str, Path], owner: str) -> Configurations:
    if ANGLES not in files:
        raise LookupError(f"{owner} holds no configurations; its files are {', '.join(files) or 'none'}")

    def optional(name: str) -> NDArray[np.float64] | None:
        return np.load(files[name], mmap_mode="r") if name in files else None

    return Configurations(
        angles=np.load(files[ANGLES], mmap_mode="r"),
        temperatures=np.load(files[TEMPERATURES]),
        log_density=optional(LOG_DENSITY),
        log_weight=optional(LOG_WEIGHT),
    )
