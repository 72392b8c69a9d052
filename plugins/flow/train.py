"""Fits the flow to the data by their likelihood. Writes weights.pt and losses.csv."""

import numpy as np
import torch
from flow import Flow

import xyexp

REPORT_STEPS = 50


def main() -> None:
    job = xyexp.job()
    params, data = job.params, job.input("data").configurations()
    torch.set_num_threads(job.cpus)
    torch.manual_seed(job.seed)
    flow = Flow(job.size, params["width"], params["stretches"]).to(job.device)
    optimiser = torch.optim.Adam(flow.parameters())

    done, losses = 0, []
    if (job.checkpoint / "state.pt").exists():
        weights, moments, done, losses = torch.load(job.checkpoint / "state.pt", map_location=job.device)
        flow.load_state_dict(weights)
        optimiser.load_state_dict(moments)
        print(f"going on from step {done}")

    for step in range(done + 1, params["steps"] + 1):
        # A generator for each step, so that a resumed training sees the same batches.
        rng = np.random.default_rng([job.seed, step])
        rows, samples = (rng.integers(count, size=params["batch"]) for count in data.angles.shape[:2])
        batch = torch.tensor(data.angles[rows, samples], device=job.device).flatten(1)
        loss = -flow.log_density(batch, torch.tensor(data.temperatures[rows]).to(batch)).mean() / job.size**2
        optimiser.param_groups[0]["lr"] = params["learning_rate"] * min(1, 2 - 2 * (step - 1) / params["steps"])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(flow.parameters(), 1.0)
        optimiser.step()
        if step % REPORT_STEPS == 0 or step == params["steps"]:
            losses.append([step, loss.item()])
            job.progress(step, params["steps"], f"loss {loss.item():.3f}")
            with job.saving_checkpoint("state.pt") as path:
                torch.save([flow.state_dict(), optimiser.state_dict(), step, losses], path)

    torch.save(flow.state_dict(), "weights.pt")
    job.save_table("losses.csv", ["step", "surprise"], losses)


if __name__ == "__main__":
    main()
