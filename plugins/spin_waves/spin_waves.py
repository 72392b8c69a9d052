"""Draws from the Gaussian law that replaces each cos(Δθ) by 1 - Δθ²/2."""

import numpy as np

import xyexp


def main() -> None:
    job = xyexp.job()
    size, samples, temperatures = job.params["size"], job.params["samples"], job.params["temperatures"]
    rng = np.random.default_rng(job.params["seed"])

    along_axis = 2 - 2 * np.cos(2 * np.pi * np.arange(size) / size)
    stiffness = along_axis[:, None] + along_axis[None, :]
    # The uniform mode costs no energy; it is drawn below as a rotation.
    stiffness[0, 0] = np.inf

    angles = job.new_angles(temperatures, samples, size)
    for index, temperature in enumerate(temperatures):
        white = np.fft.fft2(rng.standard_normal((samples, size, size)))
        waves = np.fft.ifft2(white * np.sqrt(temperature / stiffness)).real
        angles[index] = waves + rng.uniform(-np.pi, np.pi, (samples, 1, 1))


if __name__ == "__main__":
    main()
