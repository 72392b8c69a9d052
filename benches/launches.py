"""What a CUDA build asks of the driver: launches, uploads and read-backs, and the time that NVRTC takes.

It needs no card. tests/cuda/driver.c stands in for the driver, so the counts are exact and no kernel runs. CUDA_PATH
must hold NVRTC and its headers.
"""

import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from common import Project, print_header, print_row

EVENTS = ["launch", "upload", "read"]
# Losses are read back once in 50 steps, and both trainings end before that.
STEPS = (10, 30)
# The autoregressive model's batch at L = 32.
BATCH = 4096


def install_stand_in(folder: Path) -> None:
    toolkit = Path(os.environ["CUDA_PATH"])
    source = Path(__file__).resolve().parent.parent / "tests/cuda/driver.c"
    command = ["cc", "-shared", "-fPIC", "-I", str(toolkit / "include"), str(source), "-o", str(folder / "libcuda.so")]
    subprocess.run(command, check=True)
    os.environ["LD_LIBRARY_PATH"] = f"{folder}:{toolkit / 'lib'}"
    os.environ["STAND_IN_LOG"] = str(folder / "log")


def events(project: Project, stage: str, *arguments: str) -> Counter[str]:
    log = Path(os.environ["STAND_IN_LOG"])
    log.write_text("")
    project.run(stage, "--device", "cuda", *arguments)
    return Counter(line.split()[0] for line in log.read_text().splitlines())


def study(size: int, model: dict[str, Any]) -> Project:
    stages = {
        "data": {"kind": "mcmc", "size": size, "temperatures": [0.5, 1], "samples": 100},
        "model": {"kind": "train", "inputs": {"data": "data"}, "steps": STEPS[0], **model},
        "generated": {"kind": "sample", "inputs": {"model": "model"}, "temperatures": 1, "samples": 1},
    }
    project = Project({"stages": stages})
    project.run("data")
    return project


def count_step(name: str, size: int, model: dict[str, Any]) -> None:
    project = study(size, model)
    cold = project.job_seconds("model", "--device", "cuda")[0]
    few, more = (events(project, "model", "--force", "model", "--set", f"model.steps={steps}") for steps in STEPS)
    counts = [(more[event] - few[event]) / (STEPS[1] - STEPS[0]) for event in EVENTS]
    print_row([f"a step of {name}, L = {size}", *counts, few["sm_90a"], cold])


def count_batch(size: int) -> None:
    project = study(size, {"model": "autoregressive", "steps": 1})
    project.run("model", "--device", "cpu")
    cold = project.job_seconds("generated", "--device", "cuda")[0]
    one, two = (events(project, "generated", "--set", f"generated.samples={count * BATCH}") for count in (1, 2))
    counts = [two[event] - one[event] for event in EVENTS]
    print_row([f"{BATCH} autoregressive samples, L = {size}", *counts, one["sm_90a"], cold])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        install_stand_in(Path(folder))
        print_header("of", "launches", "uploads", "read-backs", "kernels", "first job, s")
        count_step("the default GAN", 16, {})
        count_batch(32)
        count_step("the paper's networks", 8, {"networks": "paper"})
        count_step("the VAE", 16, {"model": "c-hg-vae"})
        count_step("the autoregressive model", 32, {"model": "autoregressive"})


if __name__ == "__main__":
    main()
