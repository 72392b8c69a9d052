"""The example model, plugins/flow, at a tiny size. Needs PyTorch, and the installed package."""

import csv
import json
import math
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

TINY = ["flow.yaml", *(f"--set={value}" for value in ["model=flow", "width=16", "size=4", "steps=600", "samples=4000"])]


def start(project: Path, *arguments: str) -> subprocess.Popen[str]:
    command = ["xyexp", *arguments]
    return subprocess.Popen(command, cwd=project, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def xyexp(project: Path, *arguments: str) -> str:
    process = start(project, *arguments)
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed


def jobs(project: Path, *arguments: str) -> dict[str, dict[str, str]]:
    return {job["stage"]: job for job in json.loads(xyexp(project, *arguments, "--json"))["jobs"]}


def rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def trained_weights(project: Path) -> bytes:
    xyexp(project, "export", *TINY, "candidates", "--to", "model")
    return next((project / "model").glob("*/weights.pt")).read_bytes()


def wait_for_checkpoint(project: Path, run: subprocess.Popen[str]) -> None:
    while not list(project.glob("cache/work/*/checkpoint/state.pt")):
        assert run.poll() is None, run.communicate()[1]
        time.sleep(0.01)


def assert_resumed(project: Path, undisturbed: Path) -> None:
    assert "going on from step" in xyexp(project, "logs", *TINY, "candidates")
    assert trained_weights(project) == trained_weights(undisturbed)


@pytest.fixture(scope="module")
def finished(tmp_path_factory: pytest.TempPathFactory) -> Path:
    project = tmp_path_factory.mktemp("flow")
    xyexp(project, "init")
    xyexp(project, "run", *TINY)
    return project


def test_corrected_observables_agree_with_monte_carlo(finished: Path) -> None:
    corrected, true = (
        rows(finished / f"results/flow/{stage}/observables.csv") for stage in ("corrected", "monte_carlo")
    )
    assert len(corrected) == 5
    for ours, theirs in zip(corrected, true, strict=True):
        for column in ("energy", "magnetization", "specific_heat", "helicity", "vortex_density"):
            error = math.hypot(float(ours[f"{column}_error"]), float(theirs[f"{column}_error"]))
            assert abs(float(ours[column]) - float(theirs[column])) < 4 * error, (column, ours["temperature"])


def test_its_cost_counts_its_training_and_sampling(finished: Path) -> None:
    seconds = {stage: float(job["core_seconds"]) for stage, job in jobs(finished, "plan", *TINY).items()}
    page = (finished / "results/flow/report.html").read_text()
    row = next(line for line in page.splitlines() if ">reweighted[model=flow]</th>" in line and ">yes<" in line)
    count, each, with_training = map(float, re.findall(r">([\d.]+)<", row))
    assert count * each / 1e6 == pytest.approx(seconds["many"] + seconds["reweighted"], rel=0.01)
    assert count * (with_training - each) / 1e6 > seconds["candidates"]


def test_an_edit_to_its_sampler_reruns_no_training(finished: Path) -> None:
    sampler = finished / "plugins/flow/sample.py"
    original = sampler.read_text()
    sampler.write_text(original + "# edited\n")
    planned = jobs(finished, "plan", *TINY)
    sampler.write_text(original)
    assert (planned["candidates"]["status"], planned["trial"]["status"]) == ("cached", "stale")


def test_scoring_it_against_its_training_data_is_refused(finished: Path) -> None:
    run = start(finished, "run", *TINY, "--set=trial_scores.inputs.reference=data")
    assert "repeats the training data" in run.communicate()[1] and run.returncode == 2


def test_killed_in_mid_training_it_goes_on_from_its_checkpoint(finished: Path, tmp_path: Path) -> None:
    xyexp(tmp_path, "init")
    run = start(tmp_path, "run", *TINY, "candidates")
    wait_for_checkpoint(tmp_path, run)
    run.send_signal(signal.SIGKILL)
    run.communicate()
    xyexp(tmp_path, "run", *TINY, "candidates")
    assert_resumed(tmp_path, finished)


@pytest.mark.skipif("XYEXP_TEST_SLURM" not in os.environ, reason="run it through scripts/with-slurm")
def test_near_its_time_limit_on_slurm_it_is_requeued_and_goes_on(finished: Path, tmp_path: Path) -> None:
    xyexp(tmp_path, "init")
    run = start(tmp_path, "run", *TINY, "candidates", "--executor=slurm", "--set=candidates.resources.time=10min")
    wait_for_checkpoint(tmp_path, run)
    running = subprocess.check_output(["squeue", "--noheader", "--states=running", "--format=%i|%j"], text=True)
    task = next(line.split("|")[0] for line in running.splitlines() if "|xy-candidates" in line)
    subprocess.run(["scancel", "--batch", "--signal=USR1", task], check=True)
    errors = run.communicate()[1]
    assert run.returncode == 0, errors
    assert_resumed(tmp_path, finished)
