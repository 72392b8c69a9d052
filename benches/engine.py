"""The engine's own cost: 200 tiny jobs against Snakemake, and 10,000 with nothing to do."""

import shutil
import statistics
from collections.abc import Callable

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


def cold_and_warm(project: Project, run: Callable[[], Cost]) -> tuple[float, float]:
    """The median seconds from nothing, and with nothing to do."""
    cold = []
    for _ in range(3):
        for folder in ("cache", "results", "out", ".snakemake"):
            shutil.rmtree(project.folder / folder, ignore_errors=True)
        cold.append(run().seconds)
    return statistics.median(cold), statistics.median(run().seconds for _ in range(5))


def main() -> None:
    monte_carlo = {"kind": "mcmc", "size": 4, "temperatures": 1, "samples": 10}
    built_in, plugin = sweep(monte_carlo, JOBS), sweep({"kind": "echo"}, JOBS)
    (plugin.folder / "plugins/echo").mkdir(parents=True)
    (plugin.folder / "plugins/echo/plugin.yaml").write_text("command: [sh, -c, 'echo $$ > out.txt']\nparams: {seed: 0}")
    (plugin.folder / "Snakefile").write_text(SNAKEFILE)

    theirs = cold_and_warm(plugin, lambda: measure(["snakemake", "--cores", "all", "--quiet"], plugin.folder))
    print_header(f"{JOBS} jobs", "cold, ms", "ratio", "nothing to do, ms", "ratio")
    print_row(["Snakemake, a shell command each", 1e3 * theirs[0], "", 1e3 * theirs[1], ""])
    for name, project in [("xyexp, a small `mcmc` each", built_in), ("xyexp, a shell plugin each", plugin)]:
        cold, warm = cold_and_warm(project, project.run)
        print_row([name, 1e3 * cold, theirs[0] / cold, 1e3 * warm, theirs[1] / warm])

    many = sweep(monte_carlo, 10_000)
    cold, warm = many.run().seconds, statistics.median(many.run().seconds for _ in range(3))
    print(f"\n10,000 jobs: {cold:.1f} s cold, {warm:.2f} s with nothing to do")


if __name__ == "__main__":
    main()
