"""The engine's own cost: 200 tiny jobs against Snakemake, and 10,000 with nothing to do."""

import shutil
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from common import Cost, Project, measure, print_header, print_row

JOBS = 200
SNAKEFILE = f"""
rule all:
    input: expand("out/{{seed}}.txt", seed=range({JOBS}))

rule tiny:
    output: "out/{{seed}}.txt"
    shell: "echo {{wildcards.seed}} > {{output}}"
"""


def sweep(stage: dict[str, object], jobs: int) -> Project:
    return Project({"sweep": {"seed": list(range(jobs))}, "stages": {"tiny": {**stage, "seed": "$seed"}}})


@dataclass
class Timing:
    """Medians, in milliseconds. On a shared machine the time on the cores is the steadier of the two."""

    wall: float
    cores: float

    @staticmethod
    def of(costs: list[Cost]) -> "Timing":
        return Timing(
            1e3 * statistics.median(cost.seconds for cost in costs),
            1e3 * statistics.median(cost.core_seconds for cost in costs),
        )


def cold_and_idle(project: Project, run: Callable[[], Cost]) -> tuple[Timing, Timing]:
    """From nothing, and with nothing to do."""
    cold = []
    for _ in range(3):
        for folder in ("cache", "results", "out", ".snakemake"):
            shutil.rmtree(project.folder / folder, ignore_errors=True)
        cold.append(run())
    return Timing.of(cold), Timing.of([run() for _ in range(5)])


def main() -> None:
    monte_carlo = {"kind": "mcmc", "size": 4, "temperatures": 1, "samples": 10}
    built_in, plugin = sweep(monte_carlo, JOBS), sweep({"kind": "echo"}, JOBS)
    (plugin.folder / "plugins/echo").mkdir(parents=True)
    (plugin.folder / "plugins/echo/plugin.yaml").write_text("command: [sh, -c, 'echo $$ > out.txt']\nparams: {seed: 0}")
    (plugin.folder / "Snakefile").write_text(SNAKEFILE)

    snakemake = ["snakemake", "--cores", "all", "--quiet"]
    their_cold, their_idle = cold_and_idle(plugin, lambda: measure(snakemake, plugin.folder))
    print_header(f"{JOBS} jobs", "cold, ms", "core-ms", "ratio", "nothing to do, ms", "core-ms", "ratio")
    print_row(
        [
            "Snakemake, a shell command each",
            their_cold.wall,
            their_cold.cores,
            "",
            their_idle.wall,
            their_idle.cores,
            "",
        ]
    )
    for name, project in [("xyexp, a small `mcmc` each", built_in), ("xyexp, a shell plugin each", plugin)]:
        cold, idle = cold_and_idle(project, project.run)
        cold_ratio, idle_ratio = their_cold.wall / cold.wall, their_idle.wall / idle.wall
        print_row([name, cold.wall, cold.cores, cold_ratio, idle.wall, idle.cores, idle_ratio])

    many = sweep(monte_carlo, 10_000)
    cold, idle = Timing.of([many.run()]), Timing.of([many.run() for _ in range(3)])
    print_header("10,000 jobs", "ms", "core-ms")
    print_row(["cold", cold.wall, cold.cores])
    print_row(["nothing to do", idle.wall, idle.cores])


if __name__ == "__main__":
    main()
