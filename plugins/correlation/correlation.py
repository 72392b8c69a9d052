"""Writes correlation.csv: the mean of cos(θ(x) - θ(x + r)) along both axes, with jackknife errors."""

import csv
import json
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

BLOCKS = 32


def per_sample(angles: NDArray[np.float32], distances: int) -> NDArray[np.float64]:
    """The correlation of each sample at each distance, by the Wiener-Khinchin theorem."""
    power = np.abs(np.fft.fft2(np.exp(1j * angles))) ** 2
    correlation = np.fft.ifft2(power).real / angles[0].size
    return np.asarray(correlation[:, 0, :distances] + correlation[:, :distances, 0], dtype=np.float64) / 2


def weighted_mean(values: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[float, float]:
    """The mean, and its error from leaving out one run of consecutive samples at a time."""
    starts = np.unique(np.arange(BLOCKS) * len(values) // BLOCKS)
    sums, totals = np.add.reduceat(values * weights, starts), np.add.reduceat(weights, starts)
    if len(starts) < 2:
        return float(sums[0] / totals[0]), float("nan")
    left_out = (sums.sum() - sums) / (totals.sum() - totals)
    return float(sums.sum() / totals.sum()), float(np.sqrt((len(starts) - 1) * left_out.var()))


def main() -> None:
    job = json.loads(Path(os.environ["XYEXP_JOB"]).read_text())
    folder = Path(job["inputs"]["samples"])
    angles = np.load(folder / "angles.npy", mmap_mode="r")
    _, samples, size, _ = angles.shape
    weighted = (folder / "log_weight.npy").exists()
    log_weights = np.load(folder / "log_weight.npy") if weighted else np.zeros(angles.shape[:2])
    distances = min(job["params"]["max_distance"], size // 2) + 1
    chunk = max(1, 2**20 // size**2)

    with open("correlation.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["temperature", "distance", "correlation", "correlation_error"])
        for index, temperature in enumerate(np.load(folder / "temperatures.npy")):
            parts = [per_sample(angles[index, first : first + chunk], distances) for first in range(0, samples, chunk)]
            weights = np.exp(log_weights[index] - log_weights[index].max())
            for distance, values in enumerate(np.concatenate(parts).astype(np.float64).T):
                table.writerow([temperature, distance, *weighted_mean(values, weights)])


if __name__ == "__main__":
    main()
