"""NumPy, safetensors and a JSON Schema validator open what xyexp writes, and the example plugins work.

Needs the installed package. `.ci/run` runs these.
"""

import csv
import json
import subprocess
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

EXPERIMENT = """
stages:
  data: {kind: mcmc, size: 6, temperatures: [0.5, 1.5], samples: 100}
  model: {kind: train, inputs: {data: data}, model: autoregressive, steps: 300}
  raw: {kind: sample, inputs: {model: model}, temperatures: 1.5, samples: 1000}
  weighted: {kind: correct, inputs: {samples: raw}, method: reweight}
  measured: {kind: observables, inputs: {samples: weighted}}
  correlation: {kind: correlation, inputs: {samples: weighted}}
"""


def xyexp(project: Path, *arguments: str) -> None:
    subprocess.run(["xyexp", *arguments], cwd=project, check=True)


def column(path: Path, name: str) -> list[float]:
    with path.open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def project(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("project")
    xyexp(folder, "init")
    (folder / "e.yaml").write_text(EXPERIMENT)
    xyexp(folder, "run", "e.yaml")
    for stage in ("data", "model", "raw", "weighted"):
        xyexp(folder, "export", "e.yaml", stage, "--to", stage)
    return folder


def energies(folder: Path) -> np.ndarray:
    angles = np.load(folder / "angles.npy")
    assert angles.dtype == np.float32
    bonds = np.cos(angles - np.roll(angles, 1, 2)) + np.cos(angles - np.roll(angles, 1, 3))
    return np.asarray(-bonds.mean(axis=(2, 3), dtype=np.float64))


def test_numpy_measures_the_same_energy(project: Path) -> None:
    assert np.load(project / "data/temperatures.npy").tolist() == [0.5, 1.5]
    stated = column(project / "data/observables.csv", "energy")
    assert energies(project / "data").mean(axis=1) == pytest.approx(stated, abs=1e-6)


def test_weights_are_boltzmann_over_density(project: Path) -> None:
    expected = -36 * energies(project / "raw") / 1.5 - np.load(project / "raw/log_density.npy")
    assert np.load(project / "weighted/log_weight.npy") == pytest.approx(expected, abs=1e-4)


def test_safetensors_opens_the_model(project: Path) -> None:
    kernel = load_file(project / "model/model.safetensors")["couplings.1.kernel"]
    assert kernel.dtype == np.float32 and kernel.shape[:2] == (1, 1) and 0 < np.abs(kernel).max() < 10


def test_the_correlation_at_distance_one_is_the_weighted_energy(project: Path) -> None:
    correlation = column(project / "results/e/correlation/correlation.csv", "correlation")
    energy = column(project / "results/e/measured/observables.csv", "energy")[0]
    assert correlation[:2] == pytest.approx([1, -energy / 2], abs=1e-5)


def test_spin_waves_match_monte_carlo_only_when_cold(project: Path) -> None:
    xyexp(project, "run", "plugins.yaml")
    overlaps = column(project / "results/plugins/scores/metrics.csv", "overlap_energy")
    assert overlaps[0] > 85 and overlaps[-1] < 40
    assert list((project / "results/plugins").glob("figures/automatic/correlation-*.svg"))


def test_the_schema_passes_the_bundled_experiments_and_no_typo(project: Path) -> None:
    validator = jsonschema.Draft7Validator(json.loads((project / "experiments/schema.json").read_text()))
    for path in (project / "experiments").glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid(yaml.safe_load(EXPERIMENT.replace("steps", "stpes")))
