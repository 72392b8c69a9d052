"""An autoregressive normalising flow, which carries XY configurations at a given T to uniform angles."""

import math

import torch
from torch import Tensor, nn

# The four nearest neighbours first, then the rest of a 5 x 5 window.
WINDOW = sorted(((row, column) for row in range(-2, 3) for column in range(-2, 3)), key=lambda at: math.hypot(*at))[1:]


def stretch(angles: Tensor, strengths: Tensor) -> tuple[Tensor, Tensor]:
    """Applies φ -> φ + a sin φ for each strength a, and returns the log of the slope too.

    With |a| < 1 each step is a smooth map of the circle onto itself.
    """
    log_slope = torch.zeros_like(angles)
    for strength in strengths.unbind(-1):
        log_slope = log_slope + torch.log1p(strength * angles.cos())
        angles = angles + strength * angles.sin()
    return angles, log_slope


class Flow(nn.Module):
    """Each site is turned and stretched in a way that depends only on the sites before it, row by row."""

    def __init__(self, size: int, width: int, stretches: int) -> None:
        super().__init__()
        sites = torch.arange(size * size)
        self.neighbours = nn.Buffer(
            torch.stack([sites.view(size, size).roll(at, (0, 1)).flatten() for at in WINDOW], 1)
        )
        self.is_earlier = nn.Buffer(self.neighbours < sites[:, None])
        hidden = [nn.Linear(2 * len(WINDOW) + 3, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
        self.network = nn.Sequential(*hidden, nn.Linear(width, 1 + stretches))

    def maps(self, angles: Tensor, temperatures: Tensor, sites: slice) -> tuple[Tensor, Tensor]:
        """The centre and the strengths of the map at some sites. All is seen from the nearest spins' direction."""
        seen = torch.exp(1j * angles[:, self.neighbours[sites]]) * self.is_earlier[sites]
        field = seen[..., :4].sum(-1, keepdim=True)
        turned = seen * field.sgn().conj()
        temperature = temperatures[:, None, None].expand(field.shape)
        output = self.network(torch.cat([turned.real, turned.imag, field.abs(), temperature, 1 / temperature], -1))
        return field[..., 0].angle() + output[..., 0], 0.99 * output[..., 1:].tanh()

    def log_density(self, angles: Tensor, temperatures: Tensor) -> Tensor:
        """In the measure dθ, for angles of the shape [samples, L * L]."""
        centres, strengths = self.maps(angles, temperatures, slice(None))
        return (stretch(angles - centres, strengths)[1] - math.log(math.tau)).sum(1)

    def draw(self, temperatures: Tensor) -> Tensor:
        """Runs the flow backward from uniform angles, one site after the other, by bisection."""
        angles = math.pi * (2 * torch.rand(len(temperatures), len(self.neighbours), device=temperatures.device) - 1)
        for site in range(angles.shape[1]):
            here = slice(site, site + 1)
            centres, strengths = self.maps(angles, temperatures, here)
            guess = torch.zeros_like(centres)
            for halving in range(1, 21):
                guess += math.pi / 2**halving * (angles[:, here] - stretch(guess, strengths)[0]).sign()
            angles[:, here] = centres + guess
        return angles
