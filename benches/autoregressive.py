"""The autoregressive model's steps and samples: xyexp through its command line against the same model in PyTorch.

PyTorch gets the faster of eager mode and torch.compile. xyexp's times are whole jobs, so they
include loading, working out the order of the sites, and for sampling the writing of the file.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from common import Project, measure, print_header, print_row

BATCH = 16
STEPS = 200
SPINS = 1 << 22


def pytorch(size: int, options: argparse.Namespace) -> dict[str, float]:
    script = str(Path(__file__).resolve().with_name("pytorch_autoregressive.py"))
    command = [sys.executable, script, f"--size={size}", f"--batch={BATCH}", f"--seconds={options.seconds}"]
    modes = [[]] if options.eager else [[], ["--compile"]]
    runs = [json.loads(measure(command + mode, Path.cwd(), cores=1).output) for mode in modes]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def sites_in_step(size: int) -> int:
    lattices = max(min(BATCH * 16**2 // size**2, 4 * BATCH), 2)
    return (lattices - lattices % min(lattices, 4)) * size**2


def xyexp(size: int) -> dict[str, float]:
    """The seconds of a step without data, of one with data, and of a sample."""
    steps = STEPS * 32**2 // max(size, 32) ** 2 + 20
    model = {"kind": "train", "model": "autoregressive", "steps": steps, "batch": BATCH}
    samples = SPINS // size**2 // 4
    drawn = {"temperatures": [0.8, 0.9, 1, 1.1], "samples": samples}
    stages = {
        "truth": {"kind": "mcmc", "size": size, "temperatures": [0.75, 1.25], "samples": 100},
        "energy": {**model, "size": size, "temperatures": [0.75, 1.25]},
        "data": {**model, "inputs": {"data": "truth"}, "steps": 2 * STEPS},
        "sample": {"kind": "sample", "inputs": {"model": "data"}, **drawn},
    }
    project = Project({"stages": stages})
    project.run("truth")
    # Every fifth step without data is at a random size, which PyTorch is spared. Those count by their sites.
    other = statistics.mean(sites_in_step(side) for side in range(3, min(size, 32) + 1)) / sites_in_step(size)
    counts = {"energy": steps * (4 + other) / 5, "data": 2 * STEPS, "sample": 4 * samples}
    return {stage: project.job_seconds(stage, cores=1)[0] / count for stage, count in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of one measurement")
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 16, 32, 64, 128], help="powers of two")
    options = parser.parse_args()

    measured = ["step without data, ms", "step with data, ms", "sampling, µs a spin"]
    print_header("L", *(name for what in measured for name in (f"{what}: PyTorch", "xyexp", "ratio")))
    for size in options.sizes:
        theirs, ours, cells = pytorch(size, options), xyexp(size), []
        for name, scale in [("energy", 1e3), ("data", 1e3), ("sample", 1e6 / size**2)]:
            cells += [scale * theirs[name], scale * ours[name], theirs[name] / ours[name]]
        print_row([size, *cells])


if __name__ == "__main__":
    main()
