"""Draws from the Gaussian law that replaces each cos(Δθ) by 1 - Δθ²/2."""

import json
import os
from pathlib import Path

import numpy as np


def main() -> None:
    params = json.loads(Path(os.environ["XYEXP_JOB"]).read_text())["params"]
    size, samples = params["size"], params["samples"]
    temperatures = np.array(params["temperatures"], dtype=np.float64)
    rng = np.random.default_rng(params["seed"])

    along_axis = 2 - 2 * np.cos(2 * np.pi * np.arange(size) / size)
    stiffness = along_axis[:, None] + along_axis[None, :]
    # The uniform mode costs no energy; it is drawn below as a rotation.
    stiffness[0, 0] = np.inf

    np.save("temperatures.npy", temperatures)
    angles = np.lib.format.open_memmap("angles.npy", "w+", np.float32, (len(temperatures), samples, size, size))
    for index, temperature in enumerate(temperatures):
        white = np.fft.fft2(rng.standard_normal((samples, size, size)))
        waves = np.fft.ifft2(white * np.sqrt(temperature / stiffness)).real
        angles[index] = waves + rng.uniform(-np.pi, np.pi, (samples, 1, 1))
    angles.flush()


if __name__ == "__main__":
    main()
