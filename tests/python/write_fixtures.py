"""Has NumPy write the files in tests/data/numpy: the same angles in every layout that `import` takes."""

from pathlib import Path

import numpy as np


def main() -> None:
    folder = Path(__file__).parent.parent / "data" / "numpy"
    angles = (np.arange(2 * 3 * 4 * 4) * 0.37 % 6 - 3).reshape(2, 3, 4, 4)
    after = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    before = np.moveaxis(after, -1, 2)
    arrays = {
        "radians-plain": angles.astype("<f4"),
        "radians-big-endian": angles.astype(">f8"),
        "radians-fortran": np.asfortranarray(angles),
        "radians-flat": angles.reshape(2, 3, 16).astype("f4"),
        "turns-merged": (angles / (2 * np.pi) % 1).reshape(6, 4, 4),
        "degrees-rows-fortran": np.asfortranarray(np.degrees(angles).reshape(6, 16), dtype="f4"),
        "vectors-after": after.astype("f4"),
        "vectors-before-merged": before.reshape(6, 2, 4, 4).astype("f4"),
        "vectors-before-fortran": np.asfortranarray(before, dtype="f4"),
        "radians-channel-last": angles.reshape(6, 4, 4, 1).astype("f4"),
        "radians-channel-first-fortran": np.asfortranarray(angles.reshape(6, 1, 4, 4), dtype="f4"),
        "radians-half": angles.astype("f2"),
        "spins-int8": np.sign(angles).astype("i1"),
        "spins-big-endian-fortran": np.asfortranarray(np.sign(angles), dtype=">i8"),
        "spins-float": np.sign(angles).astype("f4"),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    np.savez(folder / "radians-archive.npz", spins=angles, temperatures=[1.5, 0.5])
    np.savez_compressed(folder / "radians-compressed.npz", angles)
    np.savetxt(folder / "radians-rows.txt", angles.reshape(24, 4), header="six lattices")
    np.savetxt(folder / "degrees-flat.csv", np.degrees(angles).reshape(6, 16), fmt="%.5f", delimiter=",")
    np.savetxt(folder / "vectors-rows.dat", after.reshape(24, 8), fmt="%11.7f")


if __name__ == "__main__":
    main()
