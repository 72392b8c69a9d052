"""Independent samples per core-second: xyexp against ALPS (`spinmc` in PyPI's pyalps) and against mcising.

Every side counts the slower of e and m. xyexp and ALPS run through their command lines, and pay for their start,
burn-in and measurements. mcising is called in this process, and pays for its sweeps and measurements only.
"""

import argparse
import math
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from common import Project, measure, print_header, print_row

ISING_CRITICAL = 2 / math.log(1 + math.sqrt(2))
POTTS_CRITICAL = 1 / math.log(1 + math.sqrt(3))
MCISING_SECONDS = 4


@dataclass
class Case:
    """The counts give each side some seconds, and ALPS enough steps to measure its autocorrelation."""

    model: str
    size: int
    temperature: float
    samples: int
    alps_steps: int

    @property
    def system(self) -> dict[str, Any]:
        return {"model": self.model} | ({"states": 3} if self.model == "potts" else {})


CASES = [
    Case("xy", 16, 0.9, 1_000_000, 400_000),
    Case("xy", 64, 0.9, 60_000, 80_000),
    Case("xy", 64, 0.3, 30_000, 10_000),
    Case("xy", 64, 1.5, 30_000, 40_000),
    Case("xy", 128, 0.9, 8000, 25_000),
    Case("ising", 16, ISING_CRITICAL, 1_000_000, 400_000),
    Case("ising", 48, ISING_CRITICAL, 100_000, 50_000),
    Case("ising", 128, ISING_CRITICAL, 8000, 8000),
    Case("potts", 16, POTTS_CRITICAL, 400_000, 400_000),
    Case("potts", 48, POTTS_CRITICAL, 16_000, 150_000),
]


@dataclass
class Result:
    name: str
    rate: float
    energy: float


def alps(case: Case, update: str) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = {"xy": "XY", "ising": "Ising", "potts": "Potts"}[case.model]
        settings = {"LATTICE": '"square lattice"', "MODEL": f'"{model}"', "UPDATE": f'"{update}"', "J": 1, "q": 3}
        settings |= {"L": case.size, "T": case.temperature}
        settings |= {"THERMALIZATION": case.alps_steps // 10, "SWEEPS": case.alps_steps}
        (folder / "job").write_text("".join(f"{key}={value}\n" for key, value in settings.items()) + "{}\n")
        measure(["parameter2xml", "job"], folder)
        cost = measure(["spinmc", "--Tmin", "1", "--Tmax", "1", "--write-xml", "job.in.xml"], folder, cores=1)
        averages = ElementTree.parse(folder / "job.task1.out.xml").getroot()

    def read(observable: str, field: str) -> float:
        return float(averages.findtext(f".//SCALAR_AVERAGE[@name='{observable}']/{field}") or "nan")

    # ALPS's autocorrelation time is zero for independent samples. For Potts spins it may give only that of e.
    times = [read(observable, "AUTOCORR") for observable in ("Energy Density", "|Magnetization|")]
    independent = read("Energy Density", "COUNT") / (1 + 2 * float(np.nanmax(times)))
    return Result(f"ALPS {update}", independent / cost.core_seconds, read("Energy Density", "MEAN"))


def inefficiency(series: NDArray[np.float64]) -> float:
    """Twice the integrated autocorrelation time, over Sokal's window."""
    spectrum = np.abs(np.fft.rfft(series - series.mean(), 2 * len(series))) ** 2
    covariance = np.fft.irfft(spectrum)[: len(series)]
    sums = 2 * np.cumsum(covariance / covariance[0]) - 1
    return float(sums[np.argmax(np.arange(len(sums)) >= 3 * sums)])


def mcising(case: Case, algorithm: str, interval: int) -> Result:
    """`interval` is the number of sweeps, or of Wolff clusters, between two measurements."""
    from mcising._core import IsingSimulation  # type: ignore[import-not-found]

    simulation = IsingSimulation(case.size, 1.0, 0.0, 0.0, 0.0, 1, algorithm)
    simulation.set_spins(np.ones((case.size, case.size), dtype=np.int8))
    simulation.sweep(300, temperature=case.temperature)
    count = max(10, 1_000_000 // case.size**2 // interval)
    blocks, start = [], time.process_time()
    while time.process_time() - start < MCISING_SECONDS:
        block = simulation.production_sweeps(count, interval, temperature=case.temperature, store_configs=False)
        blocks.append([block["energies"], np.abs(block["magnetizations"])])
    seconds = time.process_time() - start
    energy, magnetization = np.concatenate(blocks, axis=1)
    independent = len(energy) / max(inefficiency(energy), inefficiency(magnetization))
    return Result(f"mcising {algorithm}", independent / seconds, float(energy.mean()))


def peers(case: Case) -> list[Result]:
    """Single-site updates are tried only on the smallest lattice, beyond which clusters leave them far behind."""
    results = [alps(case, "cluster")]
    if case.model != "xy" and case.size == 16:
        results.append(alps(case, "local"))
    if case.model == "ising":
        results.append(max((mcising(case, "wolff", interval) for interval in (1, 3)), key=lambda one: one.rate))
        results.append(mcising(case, "swendsen_wang", 1))
        if case.size == 16:
            results.append(mcising(case, "metropolis", 4))
    return results


def vector_paths() -> list[str]:
    """Those that this CPU has, without the portable one unless it is alone."""
    paths = Project({}).xyexp("devices").output.splitlines()[0].split("vector paths ")[1].split(", ")
    return paths[:-1] or paths


def xyexp(case: Case, path: str) -> Result:
    stage = {"kind": "mcmc", "system": case.system, "size": case.size, "temperatures": case.temperature}
    project = Project({"stages": {"s": stage | {"samples": case.samples, "keep": False}}})
    os.environ["XYEXP_SIMD"] = path
    cost = project.run(cores=1)
    del os.environ["XYEXP_SIMD"]
    independent = float(project.rows("s", "diagnostics.csv")[0]["independent_samples"])
    return Result(path, independent / cost.core_seconds, float(project.rows("s", "observables.csv")[0]["energy"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 48, 64, 128])
    parser.add_argument("--models", nargs="+", default=["xy", "ising", "potts"])
    given, paths = parser.parse_args(), vector_paths()
    ours_header = [name for path in paths for name in (f"xyexp, {path}", "ratio")]
    print_header("system", "L", "T", "best peer", "its rate", *ours_header, "e, peer", "e, xyexp", "other peers")
    for case in CASES:
        if case.size in given.sizes and case.model in given.models:
            best, *others = sorted(peers(case), key=lambda one: -one.rate)
            ours = [xyexp(case, path) for path in paths]
            rates = [number for one in ours for number in (one.rate, one.rate / best.rate)]
            energies = [f"{one.energy:.4f}" for one in (best, ours[0])]
            rest = "; ".join(f"{one.name} {one.rate:,.0f}" for one in others)
            print_row([case.model, case.size, f"{case.temperature:.4g}", best.name, best.rate, *rates, *energies, rest])

    grid = {"from": 0.05, "to": 2.05, "count": 32}
    cost = Project({"stages": {"s": {"kind": "mcmc", "size": 16, "temperatures": grid, "samples": 10_000}}}).run()
    print(f"\nThe paper's L = 16 data set, stored: {cost.core_seconds:.1f} core-seconds, {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
