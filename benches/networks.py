"""A whole ImplicitGAN step, and sampling: xyexp through its command line against the same model in PyTorch.

PyTorch gets the faster of eager mode and torch.compile. xyexp's times are whole jobs, so they
include loading, and for sampling the writing of the file.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from common import Project, measure, print_header, print_row


class Case(NamedTuple):
    size: int
    width: int
    batch: int
    gamma: int
    networks: str = "xyexp"


CASES = [Case(size, 16, batch, gamma) for batch, gamma in [(32, 0), (64, 10)] for size in (8, 16)]
CASES += [Case(12, 16, 32, 0), Case(32, 16, 32, 0), Case(12, 24, 50, 0), Case(8, 5, 256, 0), Case(16, 64, 8, 0)]
CASES += [Case(8, 16, 16, 10, "paper"), Case(8, 16, 256, 10, "paper"), Case(16, 16, 16, 10, "paper")]


def study(size: int, model: dict[str, Any], samples: int) -> Project:
    stages = {
        "data": {"kind": "mcmc", "size": size, "temperatures": [0.5, 1, 1.5], "samples": 1000},
        "model": {"kind": "train", "inputs": {"data": "data"}, **model},
        "generated": {
            "kind": "sample",
            "inputs": {"model": "model"},
            "temperatures": [0.7, 1],
            "samples": samples // 2,
        },
    }
    return Project({"params": {"seed": 0}, "stages": stages})


def pytorch(case: Case, cores: list[int], options: argparse.Namespace) -> dict[int, dict[str, float]]:
    """For each number of cores, the best of the modes."""
    command = [sys.executable, str(Path(__file__).resolve().with_name("pytorch_gan.py"))]
    command += [f"--{name}={getattr(case, name)}" for name in ("size", "width", "batch", "gamma")]
    command += ["--paper"] if case.networks == "paper" else []
    command += ["--seconds", str(options.seconds), "--threads", *map(str, cores)]
    modes = [[]] if options.eager else [[], ["--compile"]]
    runs = [json.loads(measure(command + mode, Path.cwd(), max(cores)).output) for mode in modes]
    return {count: {name: min(run[str(count)][name] for run in runs) for name in ("step", "sample")} for count in cores}


def xyexp(case: Case, cores: int, like: dict[str, float], options: argparse.Namespace) -> tuple[float, float]:
    """The seconds of a step and of a sample, from jobs that PyTorch would need a few seconds for."""
    size, width, batch, gamma, networks = case
    steps, samples = (int(options.seconds * scale / like[name]) + 2 for scale, name in [(2, "step"), (1, "sample")])
    model = {"steps": steps, "width": width, "discriminator_width": width, "batch": batch, "gamma": gamma}
    project = study(size, {**model, "networks": networks}, samples)
    project.run("data")

    def best(stage: str) -> float:
        runs = (project.job_seconds(stage, "--device", "cpu", cores=cores) for _ in range(2))
        return min(seconds for run in runs for seconds in run)

    return best("model") / steps, best("generated") / (samples // 2 * 2)


def multiplications(size: int, width: int) -> int:
    """The multiply-adds in the layers of one step for one sample, with gamma = 0."""
    sides = [size]
    while sides[-1] > 2:
        sides.append((sides[-1] + 1) // 2)
    first_block = 9 * 4 * width * sides[-1] ** 2
    generator = first_block + 9 * (width + 4) * (width * sum(side**2 for side in sides[:-1]) + 2 * size**2)
    generator += 9 * width**2 * size**2
    first_layer = 9 * 2 * width * size**2
    critic = first_layer + 9 * 4 * width**2 * (sides[1] ** 2 + ((sides[1] + 1) // 2) ** 2) + (6 * width + 5) * 128
    # A pass costs one forward, and one more for each of its two gradients that is wanted.
    return 3 * generator - first_block + 3 * (3 * critic - first_layer) + 2 * critic


def sgemm_limit() -> float:
    """Multiply-adds per second of OpenBLAS on one core."""
    script = (
        "import numpy, timeit; a = numpy.ones((2048, 2048), 'f4'); print(min(timeit.repeat(lambda: a @ a, number=1)))"
    )
    return 2048**3 / float(measure([sys.executable, "-c", script], Path.cwd(), cores=1).output)


def alone_and_side_by_side() -> None:
    project = study(16, {"steps": 300, "seed": "$seed"}, 2)
    alone = min(project.job_seconds("model", cores=1)[0] for _ in range(2))
    together = min(max(project.job_seconds("model", "--sweep", "seed=1,2", cores=2)) for _ in range(2))
    print(f"\nTwo L = 16 trainings side by side each take {together / alone:.2f} times as long as one alone.")
    reached, limit = 300 * 32 * multiplications(16, 16) / alone, sgemm_limit()
    print(f"One alone reaches {2e-9 * reached:.0f} GFLOP/s, {reached / limit:.0%} of sgemm's {2e-9 * limit:.0f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of one measurement")
    parser.add_argument("--cases", type=int, nargs="+", help="the rows to run, counted from 0")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()

    names = ["step, ms: PyTorch", "xyexp", "ratio", "sample, µs: PyTorch", "xyexp", "ratio"]
    print_header("L", "width", "batch", "γ", "networks", "cores", *names)
    for case in [CASES[row] for row in options.cases or range(len(CASES))]:
        for count, theirs in pytorch(case, options.cores, options).items():
            step, sample = xyexp(case, count, theirs, options)
            steps = [1e3 * theirs["step"], 1e3 * step, theirs["step"] / step]
            print_row([*case, count, *steps, 1e6 * theirs["sample"], 1e6 * sample, theirs["sample"] / sample])
    if not options.cases:
        alone_and_side_by_side()


if __name__ == "__main__":
    main()
