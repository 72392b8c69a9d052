"""Writes correlation.csv: the mean of cos(θ(x) - θ(x + r)) along both axes, with jackknife errors."""

import numpy as np
from numpy.typing import NDArray

import xyexp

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
    job = xyexp.job()
    given = job.input("samples").configurations()
    _, samples, size, _ = given.angles.shape
    log_weights = np.zeros(given.angles.shape[:2]) if given.log_weight is None else given.log_weight
    distances = min(job.params["max_distance"], size // 2) + 1
    chunk = max(1, 2**20 // size**2)

    rows = []
    for temperature, angles, log_weight in zip(given.temperatures, given.angles, log_weights):
        parts = [per_sample(angles[first : first + chunk], distances) for first in range(0, samples, chunk)]
        weights = np.exp(log_weight - log_weight.max())
        for distance, values in enumerate(np.concatenate(parts).T):
            rows.append([temperature, distance, *weighted_mean(values, weights)])
    job.save_table("correlation.csv", ["temperature", "distance", "correlation", "correlation_error"], rows)


if __name__ == "__main__":
    main()
