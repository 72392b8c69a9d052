"""Training and sampling on a GPU, against the same models in PyTorch: compiled, and replayed as CUDA graphs.

scripts/gpu-check runs this. xyexp's times are differences between a longer and a shorter job, so neither side pays
for its start. Only xyexp writes its samples to a file.
"""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common import Project

# At most a gigabyte of angles.
MOST_SPINS = 1 << 28


@dataclass
class Case:
    name: str
    size: int
    train: dict[str, Any]
    peer: str
    peer_options: list[str] = field(default_factory=list)


def gan(size: int, width: int = 16, batch: int = 32, networks: str = "xyexp") -> Case:
    gamma = 10 if networks == "paper" else 0
    train = {"inputs": {"data": "data"}, "networks": networks, "batch": batch, "gamma": gamma}
    options = [f"--width={width}", f"--batch={batch}", f"--gamma={gamma}", *(["--paper"] * (networks == "paper"))]
    name = f"GAN ({networks}), L = {size}, width {width}, batch {batch}"
    return Case(name, size, {**train, "width": width, "discriminator_width": width}, "pytorch_gan.py", options)


def autoregressive(size: int) -> Case:
    train = {"model": "autoregressive", "size": size, "temperatures": [0.75, 1.25]}
    return Case(f"autoregressive, L = {size}", size, train, "pytorch_autoregressive.py")


# Those that matter most come first, in case time runs out.
CASES = [gan(16), gan(32), autoregressive(32), autoregressive(64)]
CASES += [gan(8), gan(8, batch=16, networks="paper"), gan(32, batch=512), gan(32, width=64, batch=128)]


@dataclass
class Seconds:
    step: float
    sample: float


def start_pytorch(case: Case, device: str, seconds: float) -> subprocess.Popen[bytes]:
    """PyTorch keeps what it compiles on disk, so a short run beforehand makes the next one start quickly."""
    command = [sys.executable, str(Path(__file__).resolve().with_name(case.peer)), f"--size={case.size}"]
    command += [*case.peer_options, f"--device={device}", f"--seconds={seconds}", "--compile"]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def pytorch_seconds(printed: bytes) -> Seconds:
    result = json.loads(printed)
    return Seconds(result["energy"], result["sample"]) if "energy" in result else Seconds(**result["1"])


def xyexp_seconds(case: Case, device: str, like: Seconds, seconds: float) -> Seconds:
    """From jobs that PyTorch would need so many seconds for."""
    stages = {
        "data": {"kind": "mcmc", "size": case.size, "temperatures": [0.5, 1, 1.5], "samples": 1000},
        "model": {"kind": "train", "steps": 1, **case.train},
        "generated": {"kind": "sample", "inputs": {"model": "model"}, "temperatures": 1, "samples": 1},
    }
    project = Project({"stages": stages})
    project.run("generated", "--device", device)

    def each(stage: str, parameter: str, count: int) -> float:
        # The first run compiles whatever kernels these shapes add.
        runs = [["--device", device, "--set", f"{stage}.{parameter}={total}"] for total in (count, count, 3 * count)]
        _, short, long = (project.job_seconds(stage, *arguments)[0] for arguments in runs)
        return (long - short) / (2 * count)

    samples = min(int(seconds / like.sample), MOST_SPINS // 3 // case.size**2)
    return Seconds(each("model", "steps", int(seconds / like.step) + 1), each("generated", "samples", samples + 1))
