"""Draws from a trained flow. Writes angles.npy and log_density.npy."""

import json
import os
from pathlib import Path

import numpy as np
import torch
from flow import Flow

BATCH_SITES = 2**18


def main() -> None:
    job = json.loads(Path(os.environ["XYEXP_JOB"]).read_text())
    size, samples, device = job["size"], job["samples"], job["device"]
    torch.set_num_threads(job["cpus"])
    torch.manual_seed(job["seed"])
    flow = Flow(size, job["params"]["width"], job["params"]["stretches"]).to(device).requires_grad_(False)
    flow.load_state_dict(torch.load(Path(job["inputs"]["model"]) / "weights.pt", map_location=device))

    shape, batch = (len(job["temperatures"]), samples), max(1, BATCH_SITES // size**2)
    angles, log_density = np.empty((*shape, size, size), np.float32), np.empty(shape)
    for row, temperature in enumerate(job["temperatures"]):
        for first in range(0, samples, batch):
            temperatures = torch.full((min(batch, samples - first),), float(temperature), device=device)
            drawn = flow.draw(temperatures)
            angles[row, first : first + batch] = drawn.view(-1, size, size).cpu()
            log_density[row, first : first + batch] = flow.log_density(drawn, temperatures).cpu()
        Path(job["progress"]).write_text(f"{row + 1}/{shape[0]}")
    np.save("angles.npy", angles)
    np.save("log_density.npy", log_density)


if __name__ == "__main__":
    main()
