"""Every stage kind and command, on small inputs and on ones ten times the paper's, at sizes that nothing was tuned for.

A row whose cost for each spin stands out from the others of its kind is the next thing to mend.
"""

import argparse
import shutil
from typing import Any

from common import Project, print_header, print_row

# Size, temperatures and samples. The paper's L = 16 set has 8.2e7 spins; the last two have ten times that.
INPUTS = [(10, 1, 2000), (10, 200, 2000), (50, 1, 2000), (128, 1, 2000), (24, 200, 7100), (50, 200, 1640)]
MODELS = ["implicit-gan", "c-gan", "c-hg-vae", "autoregressive"]
# The networks do a fixed amount of work, so their rows show how the cost of a spin depends on the rest.
STEPS, BATCH, SAMPLED_SPINS = 20, 8, 4_000_000
DECLARED = {
    "tables": [
        {
            "name": "scores",
            "stage": "metrics",
            "columns": ["overlap_energy", {"stage": "correct", "column": "free_energy", "mean_over": "temperature"}],
        }
    ],
    "figures": [{"name": "means", "panels": [{"stage": "metrics", "y": ["energy", "magnetization"]}]}],
}


def stages(size: int, count: int, samples: int) -> dict[str, tuple[dict[str, Any], int]]:
    """Each stage with the number of spins that it works on, or 0 if its cost does not follow from that."""
    grid = {"from": 0.05, "to": 2.05, "count": count} if count > 1 else 0.9
    sites, few = size**2, max(2, SAMPLED_SPINS // (count * size**2))
    spins, sampled = count * samples * sites, count * few * sites
    data = {"inputs": {"samples": "mcmc"}}
    listed: dict[str, tuple[dict[str, Any], int]] = {
        "mcmc": ({"kind": "mcmc", "size": size, "temperatures": grid, "samples": samples}, spins),
        "observables": ({"kind": "observables", **data}, spins),
        "refine": ({"kind": "refine", **data, "sweeps": 2}, spins),
        "metrics": ({"kind": "metrics", "inputs": {"samples": "refine", "reference": "mcmc"}}, 2 * spins),
    }
    for model in MODELS:
        train = {"kind": "train", "inputs": {"data": "mcmc"}, "model": model, "steps": STEPS, "batch": BATCH}
        listed[f"train {model}"] = (train, 0)
        sample = {"kind": "sample", "inputs": {"model": f"train {model}"}, "temperatures": grid, "samples": few}
        listed[f"sample {model}"] = (sample, sampled)
    listed["correct"] = ({"kind": "correct", "inputs": {"samples": "sample autoregressive"}}, sampled)
    transition = {"kind": "transition", "inputs": {"model": "train implicit-gan"}, "temperatures": grid, "samples": few}
    listed["transition"] = (transition, sampled)
    # The report reads tables, which grow with the temperatures and not with the spins.
    listed["report"] = ({"kind": "report", "inputs": {"results": list(listed)}, **DECLARED}, 0)
    return listed


def measure_input(size: int, count: int, samples: int) -> dict[str, str]:
    listed = stages(size, count, samples)
    project, cells = Project({"stages": {name: stage for name, (stage, _) in listed.items()}}), {}
    spins = listed["mcmc"][1]

    def note(name: str, work: int | None, *arguments: str) -> None:
        cost = project.xyexp(*arguments)
        rate = f", {1e9 * cost.core_seconds / work:.1f} ns" if work else ""
        cells[name] = f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB{rate}"

    for name, (_, work) in listed.items():
        note(name, work, "run", "e.yaml", name)
    for command in ("run", "plan", "compare", "graph"):
        note(f"xyexp {command}", None, command, "e.yaml")
    note("xyexp logs", None, "logs", "e.yaml", "mcmc")
    note("xyexp export", spins, "export", "e.yaml", "mcmc", "--to", "exported")
    grid = listed["mcmc"][0]["temperatures"]
    source = {"kind": "import", "path": "exported/angles.npy", "unit": "radians", "temperatures": grid}
    (project.folder / "import.yaml").write_text(str({"stages": {"imported": source}}))
    note("import", spins, "run", "import.yaml")
    shutil.rmtree(project.folder / "exported")
    note("xyexp files", spins, "files", "e.yaml", "mcmc")
    note("xyexp table", None, "table", "e.yaml", "metrics", "histograms.csv")
    note("xyexp archive", 2 * spins, "archive", "e.yaml", "--to", "e.zip")
    (project.folder / "e.zip").unlink()
    note("xyexp cache copy", 2 * spins, "cache", "copy", "e.yaml", "--to", "copied")
    note("xyexp cache verify", 2 * spins, "cache", "verify")
    for action in ("info", "gc --yes"):
        note(f"xyexp cache {action}", None, "cache", *action.split())
    return cells


def measure_the_rest() -> None:
    print_header("whatever the input", "s", "MB")
    curves = {"kind": "mcmc", "size": "$size", "samples": 3000, "keep": False}
    fit = {"kind": "bkt", "inputs": {"observables": "curves"}, "gather": "all"}
    for count in (5, 200):
        grid = {"from": 0.7, "to": 1.1, "count": count}
        project = Project(
            {"sweep": {"size": [6, 10, 14]}, "stages": {"curves": {**curves, "temperatures": grid}, "fit": fit}}
        )
        project.run("curves")
        cost = project.run()
        print_row([f"bkt, {count} temperatures", cost.seconds, cost.megabytes])
    for command in ("init new", "kinds", "devices", "schema", "completions bash", "cancel e.yaml"):
        cost = project.xyexp(*command.split())
        print_row([f"xyexp {command}", cost.seconds, cost.megabytes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, nargs="+", default=range(len(INPUTS)), help="the columns to run, from 0")
    inputs = [INPUTS[column] for column in parser.parse_args().inputs]
    columns = [measure_input(*one) for one in inputs]
    print_header(
        "wall time, memory, core time a spin",
        *(f"L = {size}, {count} T × {samples}" for size, count, samples in inputs),
    )
    for name in columns[0]:
        print_row([name, *(column[name] for column in columns)])
    measure_the_rest()


if __name__ == "__main__":
    main()
