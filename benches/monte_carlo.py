"""Independent samples per core-second: xyexp against the cluster update of ALPS (`spinmc` in PyPI's pyalps).

Both sides count the slower of e and m, and both pay for their start, burn-in and measurements.
"""

import argparse
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from common import Project, measure, print_header, print_row

# Size, temperature, xyexp's samples and ALPS's steps: a few seconds for each side.
CASES = [
    (16, 0.9, 1_000_000, 400_000),
    (64, 0.3, 30_000, 20_000),
    (64, 0.9, 30_000, 30_000),
    (64, 1.5, 30_000, 60_000),
    (128, 0.3, 8000, 6000),
    (128, 0.9, 8000, 10_000),
    (128, 1.5, 8000, 20_000),
]


def alps(size: int, temperature: float, steps: int) -> tuple[float, float]:
    """Its rate and its energy."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = {"LATTICE": '"square lattice"', "MODEL": '"XY"', "UPDATE": '"cluster"', "J": 1, "L": size}
        settings |= {"T": temperature, "THERMALIZATION": steps // 10, "SWEEPS": steps}
        (folder / "job").write_text("".join(f"{key}={value}\n" for key, value in settings.items()) + "{}\n")
        measure(["parameter2xml", "job"], folder)
        cost = measure(["spinmc", "--Tmin", "1", "--Tmax", "1", "--write-xml", "job.in.xml"], folder, cores=1)
        averages = ElementTree.parse(folder / "job.task1.out.xml").getroot()

    def read(observable: str, field: str) -> float:
        return float(averages.findtext(f".//SCALAR_AVERAGE[@name='{observable}']/{field}") or "nan")

    # ALPS's autocorrelation time is zero for independent samples.
    time = max(read(observable, "AUTOCORR") for observable in ("Energy Density", "|Magnetization|"))
    return read("Energy Density", "COUNT") / (1 + 2 * time) / cost.core_seconds, read("Energy Density", "MEAN")


def xyexp(size: int, temperature: float, samples: int) -> tuple[float, float]:
    stage = {"kind": "mcmc", "size": size, "temperatures": temperature, "samples": samples, "keep": False}
    project = Project({"stages": {"s": stage}})
    cost = project.run(cores=1)
    diagnostics = project.rows("s", "diagnostics.csv")[0]
    rho = max(0, *(float(diagnostics[f"autocorrelation_{name}"]) for name in ("energy", "magnetization")))
    return samples * (1 - rho) / (1 + rho) / cost.core_seconds, float(project.rows("s", "observables.csv")[0]["energy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 64, 128])
    sizes = parser.parse_args().sizes
    print_header("L", "T", "ALPS", "xyexp", "ratio", "e, ALPS", "e, xyexp")
    for size, temperature, samples, steps in CASES:
        if size in sizes:
            (theirs, their_energy), (ours, our_energy) = (
                alps(size, temperature, steps),
                xyexp(size, temperature, samples),
            )
            print_row([size, str(temperature), theirs, ours, ours / theirs, f"{their_energy:.4f}", f"{our_energy:.4f}"])

    grid = {"from": 0.05, "to": 2.05, "count": 32}
    cost = Project({"stages": {"s": {"kind": "mcmc", "size": 16, "temperatures": grid, "samples": 10_000}}}).run()
    print(f"\nThe paper's L = 16 data set, stored: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB of memory")


if __name__ == "__main__":
    main()
