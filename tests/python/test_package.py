"""The installed package, as a notebook and a plugin use it."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import xyexp

REPOSITORY = Path(__file__).parents[2]
EXPERIMENT = """
params: {size: 4, samples: 60}
sweep: {lambda: [0, 0.5], training: {full: {exclude: null}, "=NA": {exclude: [0.9, 1.1]}}}
stages:
  data: {kind: mcmc, size: $size, temperatures: [0.5, 1.0, 1.5], samples: 64}
  truth: {kind: mcmc, size: $size, temperatures: [0.8, 1.0], samples: $samples, seed: 1}
  model: {kind: train, inputs: {data: data}, exclude: $training.exclude, lambda: $lambda, steps: 10}
  generated: {kind: sample, inputs: {model: model}, temperatures: [0.8, 1.0], samples: 50}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("e.yaml").write_text(EXPERIMENT)


def add_plugin(name: str, declaration: str, code: str) -> None:
    folder = Path("plugins", name)
    folder.mkdir(parents=True)
    (folder / "plugin.yaml").write_text(f"command: [python3, main.py]\n{declaration}")
    (folder / "main.py").write_text(f"import numpy as np, xyexp\njob = xyexp.job()\n{code}")


def test_results_come_as_frames_and_mapped_arrays() -> None:
    study = xyexp.open("e.yaml", set={"size": np.int64(5)})
    assert set(study.plan()["status"]) == {"stale"}
    assert set(study.run(jobs=1, keep_going=True)["status"]) == {"ran"}
    os.chdir("/")

    scores, table = study.compare("scores"), study.table("scores", "metrics.csv")
    assert scores[["lambda", "training"]].values.tolist() == [[0, "full"], [0, "=NA"], [0.5, "full"], [0.5, "=NA"]]
    means = table.groupby(["lambda", "training"], sort=False)["overlap_energy"].mean()
    assert scores.set_index(["lambda", "training"])["overlap_energy"].to_dict() == pytest.approx(means.to_dict())

    assert np.isnan(scores["overlap_energy_stderr"]).all()

    samples = study.configurations("generated", training="=NA", **{"lambda": 0.0})
    assert isinstance(samples.angles, np.memmap) and not samples.angles.flags.writeable
    assert "cache/objects" in str(samples.angles.filename) and samples.angles.shape == (2, 50, 5, 5)
    assert samples.temperatures.tolist() == [0.8, 1.0] and samples.log_weight is None
    with pytest.raises(LookupError, match="lambda is 0 or 0.5"):
        study.configurations("generated", training="full")
    with pytest.raises(LookupError, match="holds no configurations"):
        study.configurations("scores", training="full", **{"lambda": 0})


def test_past_runs_are_read_whatever_the_file_says() -> None:
    xyexp.open("e.yaml", sweep={"lambda": range(1)}).run(name="first")
    Path("e.yaml").write_text(EXPERIMENT.replace("samples: 60", "samples: 70"))
    study = xyexp.open("e.yaml", set={"lambda": 0})
    study.run()
    assert study.history()["number"].tolist() == [1, 2]
    assert study.compare(runs=["first", 2])["truth.samples"].tolist() == [60, 60, 70, 70]
    assert xyexp.open("e.yaml", run="first").configurations("truth").angles.shape[1] == 60


def test_a_refusal_and_a_failure_carry_the_commands_message() -> None:
    with pytest.raises(xyexp.Error, match="did you mean `size`"):
        xyexp.open("e.yaml", set={"sise": 4}).plan()
    add_plugin("broken", "", "job.input('absent')")
    Path("e.yaml").write_text("stages: {a: {kind: broken}}")
    with pytest.raises(xyexp.Error, match="there is no input `absent`"):
        xyexp.open("e.yaml").run()


def test_angles_that_were_never_filled_in_are_refused() -> None:
    declaration = "outputs: {configurations: {size: 4, temperatures: 1, samples: 3}}"
    add_plugin("forgetful", declaration, "job.new_angles(1, 3, 4)[0, :2] = 0.5")
    Path("e.yaml").write_text("stages: {a: {kind: forgetful}}")
    with pytest.raises(xyexp.Error, match="holds NaN"):
        xyexp.open("e.yaml").run()


def test_a_plugin_reads_gathered_inputs_and_its_libraries_are_recorded() -> None:
    code = """
sizes = [one.configurations().angles.shape[-1] for one in job.inputs("sets")]
job.save_table("sizes.csv", ["label", "size"], zip([one.axes["n"] for one in job.inputs("sets")], sizes))
job.save_summary(total=np.float32(sum(sizes)))
job.save_summary(unknown=np.nan)
"""
    add_plugin("sizes", "inputs: {sets: configurations}", code)
    Path("e.yaml").write_text("""
sweep: {n: [4, 6]}
stages:
  data: {kind: mcmc, size: $n, temperatures: 1, samples: 40}
  sizes: {kind: sizes, inputs: {sets: data}, gather: all}
""")
    study = xyexp.open("e.yaml")
    study.run()
    assert study.table("sizes").values.tolist() == [[4, 4], [6, 6]]
    assert study.compare()["total"].tolist() == [10]
    shown = subprocess.run(["xyexp", "history", "--run", "1"], capture_output=True, text=True, check=True).stdout
    assert f"numpy {np.__version__}" in shown and f"python {sys.version.split()[0]}" in shown


def test_an_interrupt_stops_the_run_once_and_keeps_the_checkpoint() -> None:
    code = """
import os, signal, time
def stop(*_):
    time.sleep(0.5)
    with job.saving_checkpoint("state") as path:
        np.save(path, [7])
    os._exit(1)
if (job.checkpoint / "state.npy").exists():
    job.save_summary(state=np.load(job.checkpoint / "state.npy")[0])
else:
    signal.signal(signal.SIGTERM, stop)
    open(os.environ["STARTED"], "w").close()
    time.sleep(100)
"""
    add_plugin("slow", "", code)
    Path("e.yaml").write_text("stages: {a: {kind: slow}}")
    started = Path("started").absolute()
    script = [sys.executable, "-c", "import xyexp; xyexp.open('e.yaml').run()"]
    caller = subprocess.Popen(script, env={**os.environ, "STARTED": str(started)}, start_new_session=True)
    while not started.exists():
        assert caller.poll() is None
        time.sleep(0.02)
    # A terminal signals the whole group.
    os.killpg(caller.pid, signal.SIGINT)
    assert caller.wait() == -signal.SIGINT
    study = xyexp.open("e.yaml")
    study.run()
    assert study.compare()["state"].tolist() == [7]


def test_the_tutorial_works() -> None:
    page = (REPOSITORY / "docs/tutorial.md").read_text()
    subprocess.run(["sh", "-ec", "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))], check=True)
    lines = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    printed = subprocess.run([sys.executable, "-c", lines], cwd="study", capture_output=True, text=True, check=True)
    assert "distance_energy" in printed.stdout
