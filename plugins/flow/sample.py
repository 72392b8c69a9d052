"""Draws from a trained flow. Writes angles.npy and log_density.npy."""

import torch
from flow import Flow

import xyexp

BATCH_SITES = 2**18


def main() -> None:
    job = xyexp.job()
    torch.set_num_threads(job.cpus)
    torch.manual_seed(job.seed)
    flow = Flow(job.size, job.params["width"], job.params["stretches"]).to(job.device).requires_grad_(False)
    flow.load_state_dict(torch.load(job.input("model").path / "weights.pt", map_location=job.device))

    angles = job.new_angles(job.temperatures, job.samples, job.size)
    log_density = job.new_log_density()
    batch = max(1, BATCH_SITES // job.size**2)
    for row, temperature in enumerate(job.temperatures):
        for first in range(0, job.samples, batch):
            temperatures = torch.full((min(batch, job.samples - first),), temperature, device=job.device)
            drawn = flow.draw(temperatures)
            angles[row, first : first + batch] = drawn.view(-1, job.size, job.size).cpu()
            log_density[row, first : first + batch] = flow.log_density(drawn, temperatures).cpu()
        job.progress(row + 1, len(angles))


if __name__ == "__main__":
    main()
