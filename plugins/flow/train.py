"""Fits the flow to the data by their likelihood. Writes weights.pt and losses.csv."""

import json
import os
from pathlib import Path

import numpy as np
import torch
from flow import Flow

REPORT_STEPS = 50


def main() -> None:
    job = json.loads(Path(os.environ["XYEXP_JOB"]).read_text())
    params, device, data = job["params"], job["device"], Path(job["inputs"]["data"])
    angles, temperatures = np.load(data / "angles.npy", mmap_mode="r"), np.load(data / "temperatures.npy")
    torch.set_num_threads(job["cpus"])
    torch.manual_seed(job["seed"])
    flow = Flow(job["size"], params["width"], params["stretches"]).to(device)
    optimiser = torch.optim.Adam(flow.parameters())

    checkpoint, done, losses = Path(job["checkpoint"]) / "state.pt", 0, []
    if checkpoint.exists():
        weights, moments, done, losses = torch.load(checkpoint, map_location=device)
        flow.load_state_dict(weights)
        optimiser.load_state_dict(moments)
        print(f"going on from step {done}")

    for step in range(done + 1, params["steps"] + 1):
        # A generator for each step, so that a resumed training sees the same batches.
        rng = np.random.default_rng([job["seed"], step])
        rows, samples = (rng.integers(count, size=params["batch"]) for count in angles.shape[:2])
        batch = torch.tensor(angles[rows, samples], device=device).flatten(1)
        loss = -flow.log_density(batch, torch.tensor(temperatures[rows]).to(batch)).mean() / job["size"] ** 2
        optimiser.param_groups[0]["lr"] = params["learning_rate"] * min(1, 2 - 2 * (step - 1) / params["steps"])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(flow.parameters(), 1.0)
        optimiser.step()
        if step % REPORT_STEPS == 0 or step == params["steps"]:
            losses.append(f"{step},{loss.item()}\n")
            Path(job["progress"]).write_text(f"{step}/{params['steps']} loss {loss.item():.3f}")
            # Written aside and then renamed, so that a kill never leaves half a file.
            torch.save([flow.state_dict(), optimiser.state_dict(), step, losses], checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)

    torch.save(flow.state_dict(), "weights.pt")
    Path("losses.csv").write_text("step,surprise\n" + "".join(losses))


if __name__ == "__main__":
    main()
