"""xyexp's autoregressive XY model in PyTorch: the same order, stencil, network, losses, batches and optimiser.

Prints one JSON object with the seconds of a training step and of one sample. The contexts and spin-wave couplings,
which xyexp works out once for a size, are constants here; their values do not change the time.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from pytorch_gan import replayed, seconds_each
from torch import Tensor, nn
from torch.nn import functional as F

PAIRS = 96
CONTEXT = 32
HARMONICS = 4
DRAW_POINTS = 128
SUM_POINTS = 32
GROUP = 4
POOL_STEPS = 8
LIKELIHOOD_SITES = 128


def squared(offset: tuple[int, int]) -> int:
    return offset[0] ** 2 + offset[1] ** 2


def is_in_sight(offset: tuple[int, int]) -> bool:
    is_ahead = sum(offset) % 2 == 0 and 2 * offset[0] + offset[1] > 0
    return 1 <= squared(offset) <= (4 if is_ahead else 13)


OFFSETS = sorted(filter(is_in_sight, itertools.product(range(-3, 4), range(-3, 4))), key=squared)
GROUPS: list[tuple[int, ...]] = [*itertools.combinations_with_replacement(range(4), 2)]
GROUPS += [(near, far) for far in range(4, 8) for near in (far, far - 4, (far + 1) % 4)]
GROUPS += [(near,) * 3 for near in range(4)] + [*itertools.combinations(range(4), 3)]
GROUPS += [(near,) * 4 for near in range(4)] + [(0, 1, 2, 3)]


@dataclass
class Order:
    """For a side that is a power of two. A neighbour that is not known yet has the number `size²`."""

    sites: Tensor
    seen: Tensor
    waves: list[Tensor]
    exact_sites: Tensor
    exact_seen: Tensor


def make_order(size: int, device: str) -> Order:
    wave_of, seen = {0: 0}, {0: [size * size] * len(OFFSETS)}
    exact = {}
    for level, centres in itertools.product(reversed(range(size.bit_length() - 1)), (True, False)):
        lines = size >> level
        places = [(r, c) for r in range(lines) for c in range(lines) if r % 2 + c % 2 == 1 + centres]
        steps = [(d - r, d + r) if centres else (d, r) for d, r in OFFSETS]
        for row, column in sorted(places, key=lambda p: p[0] + 3 * p[1] if centres else 2 * p[0] + p[1]):
            site = (row * size + column) << level
            others = [((row + down) % lines * size + (column + right) % lines) << level for down, right in steps]
            if level == 0 and not centres:
                exact[site] = others[:4]
            else:
                seen[site] = [other if other in wave_of else size * size for other in others]
                wave_of[site] = 1 + max(wave_of.get(other, 0) for other in others)
    waves = torch.tensor(list(wave_of.values()), device=device)
    sites, neighbours, exact_sites, exact_seen = (
        torch.tensor(list(part), device=device) for part in (seen, seen.values(), exact, exact.values())
    )
    return Order(sites, neighbours, [torch.where(waves == wave)[0] for wave in waves.unique()], exact_sites, exact_seen)


def waves_on(points: int) -> Tensor:
    phases = torch.arange(1, HARMONICS + 1)[:, None] * torch.arange(points) * math.tau / points
    return torch.cat([phases.cos(), phases.sin()])


class Conditionals(nn.Module):
    """From the neighbours' angles to the Fourier series of a site's log density: cosines, then sines."""

    pairs: Tensor
    multiples: Tensor
    harmonic_of: Tensor
    spin_waves: Tensor
    context: Tensor

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        count = len(OFFSETS)
        terms = [(neighbour,) for neighbour in range(count)] + GROUPS
        self.hidden = nn.ModuleList(
            nn.Linear(width if index else PAIRS + CONTEXT, 2 * width) for index in range(layers)
        )
        self.last = nn.Linear(width, 1 + len(terms))
        pairs = sorted(itertools.combinations(range(count), 2), key=sum)[:PAIRS]
        self.register_buffer(
            "pairs", torch.tensor([[(n == a) - (n == b) for a, b in pairs] for n in range(count)]).float()
        )
        self.register_buffer(
            "multiples", torch.tensor([[term.count(n) for term in terms] for n in range(count)]).float()
        )
        self.register_buffer("harmonic_of", F.one_hot(torch.tensor([len(term) - 1 for term in terms])).float())
        self.register_buffer("spin_waves", 0.6 * (torch.arange(len(terms)) < 4))
        self.register_buffer("context", torch.rand(CONTEXT))

    def forward(self, seen: Tensor, unknown: Tensor, coldness: Tensor) -> Tensor:
        energies = (seen @ self.pairs).cos() * (unknown @ self.pairs.abs() == 0)
        h = torch.cat([energies, self.context * coldness], -1)
        for index, layer in enumerate(self.hidden):
            gate, signal = layer(h).chunk(2, -1)
            h = h + F.silu(gate) * signal if index else F.silu(gate) * signal
        outputs = 0.2 * self.last(h)
        couplings = (self.spin_waves * (1 + outputs[..., :1]) + outputs[..., 1:]) * coldness
        couplings, phases = couplings * (unknown @ self.multiples == 0), seen @ self.multiples
        return torch.cat(
            [(couplings * phases.cos()) @ self.harmonic_of, (couplings * phases.sin()) @ self.harmonic_of], -1
        )


class Soap:
    """Adam in the eigenvectors of one matrix's gradient covariances."""

    def __init__(self, weight: Tensor) -> None:
        self.covariances = [torch.zeros(side, side, device=weight.device) for side in weight.shape]
        self.bases = [torch.eye(side, device=weight.device) for side in weight.shape]
        self.first, self.second = torch.zeros_like(weight), torch.zeros_like(weight)

    def direction(self, gradient: Tensor, step: int) -> Tensor:
        if step % 2 == 0:
            self.covariances[0].addmm_(gradient, gradient.T, beta=0.99, alpha=0.01)
            self.covariances[1].addmm_(gradient.T, gradient, beta=0.99, alpha=0.01)
        if step % 40 == 0:
            self.bases = [
                torch.linalg.qr(c @ b + 1e-9 * b).Q for c, b in zip(self.covariances, self.bases, strict=True)
            ]
        turned = self.bases[0].T @ gradient @ self.bases[1]
        self.first.lerp_(turned, 0.05)
        self.second.lerp_(turned.square(), 0.01)
        return self.bases[0] @ (self.first / (self.second.sqrt() + 1e-8)) @ self.bases[1].T


class Model:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.sites, device = options, options.size**2, options.device
        self.order = make_order(options.size, device)
        self.unknown = (self.order.seen == self.sites).float()
        self.network = Conditionals(options.width, options.layers).to(device)
        self.linears = [module for module in self.network.modules() if isinstance(module, nn.Linear)]
        self.optimisers = [Soap(torch.cat([one.weight, one.bias[:, None]], 1).detach()) for one in self.linears]
        self.average = [weight.detach().clone() for weight in self.network.parameters()]
        self.draw_waves, self.sum_waves = waves_on(DRAW_POINTS).to(device), waves_on(SUM_POINTS).to(device)
        self.harmonics = torch.arange(1, HARMONICS + 1, device=device)
        self.steps, self.count = 0, max(options.batch * 256 // self.sites, 2)
        self.pool, self.coldness = torch.empty(0), torch.ones(max(2 * self.count, 16), device=device)

        def prepare(function: Callable[..., Tensor], dynamic: bool) -> Callable[..., Tensor]:
            # The waves are captured together, but SOAP's factorisations keep a whole step from being one graph.
            mode = "reduce-overhead" if device != "cpu" and not dynamic else None
            return torch.compile(function, dynamic=dynamic, mode=mode) if options.compile else function

        self.log_weights = prepare(self.log_weights_of, dynamic=False)
        self.log_conditionals = prepare(self.log_conditionals_of, dynamic=False)
        self.draw_wave = prepare(self.draw_learned, dynamic=True)
        with torch.no_grad():
            self.draw_pool = replayed(partial(self.draw, self.coldness), options)

    def draw_from(self, logits: Tensor) -> Tensor:
        """The angles and their log densities, stacked."""
        heights = logits.softmax(-1)
        point = (heights.cumsum(-1) < torch.rand_like(heights[..., :1])).sum(-1, keepdim=True) % DRAW_POINTS
        shift = torch.rand_like(heights[..., :1]) - torch.rand_like(heights[..., :1])
        beside = heights.gather(-1, (point + shift.sign().long()) % DRAW_POINTS)
        density = heights.gather(-1, point).lerp(beside, shift.abs()) * DRAW_POINTS / math.tau
        return torch.stack([(point + shift) * math.tau / DRAW_POINTS, density.log()])[..., 0]

    def draw_learned(self, seen: Tensor, unknown: Tensor, coldness: Tensor) -> Tensor:
        return self.draw_from(self.network(seen, unknown, coldness.expand(*seen.shape[:2], 1)) @ self.draw_waves)

    def draw(self, coldness: Tensor) -> tuple[Tensor, Tensor]:
        order, angles = self.order, coldness.new_zeros(len(coldness), self.sites + 1)
        coldness, total = coldness.view(-1, 1, 1), torch.zeros_like(coldness)
        for wave in order.waves:
            drawn, log_density = self.draw_wave(angles[:, order.seen[wave]], self.unknown[wave], coldness)
            angles[:, order.sites[wave]] = drawn
            total += log_density.sum(1)
        # The exact sites in parts, which stay in the cache.
        rows = 1 << 18 if angles.is_cuda else 4096
        for part in torch.arange(len(order.exact_sites), device=angles.device).split(max(rows // len(angles), 1)):
            beside = angles[:, order.exact_seen[part]]
            field = torch.stack([beside.cos().sum(-1), beside.sin().sum(-1)], -1) * coldness
            drawn, log_density = self.draw_from(field @ self.draw_waves[::HARMONICS])
            angles[:, order.exact_sites[part]] = drawn
            total += log_density.sum(1)
        return angles, total

    def log_conditionals_of(self, angles: Tensor, coldness: Tensor, turns: Tensor) -> Tensor:
        seen, own = angles[:, self.order.seen[turns]], angles[:, self.order.sites[turns], None] * self.harmonics
        series = self.network(seen, self.unknown[turns], coldness.view(-1, 1, 1).expand(*seen.shape[:2], 1))
        exponent = (series * torch.cat([own.cos(), own.sin()], -1)).sum(-1)
        return (exponent - (series @ self.sum_waves).logsumexp(-1)).sum(1)

    def log_weights_of(self, angles: Tensor, coldness: Tensor, turns: Tensor) -> Tensor:
        beside = angles[:, self.order.exact_seen]
        field = (beside.cos().sum(-1).square() + beside.sin().sum(-1).square() + 1e-12).sqrt() * coldness[:, None]
        return (torch.special.i0e(field).log() + field).sum(1) - self.log_conditionals_of(angles, coldness, turns)

    def descend(self, loss: Tensor) -> None:
        loss.backward()
        self.steps += 1
        with torch.no_grad():
            for linear, optimiser in zip(self.linears, self.optimisers, strict=True):
                assert linear.weight.grad is not None and linear.bias.grad is not None
                gradient = torch.cat([linear.weight.grad, linear.bias.grad[:, None]], 1)
                direction = optimiser.direction(gradient, self.steps)
                linear.weight.sub_(direction[:, :-1], alpha=1e-4)
                linear.bias.sub_(direction[:, -1], alpha=1e-4)
            torch._foreach_lerp_(self.average, list(self.network.parameters()), 0.005)
        self.network.zero_grad()

    def step_from_energy(self) -> None:
        torch.compiler.cudagraph_mark_step_begin()
        count = self.count
        if self.steps % POOL_STEPS == 0:
            temperatures = 0.75 + 0.5 * torch.rand(max(2 * count, 16) // GROUP + 1, device=self.options.device)
            self.coldness.copy_(temperatures.reciprocal().repeat_interleave(GROUP)[: len(self.coldness)])
            with torch.no_grad():
                self.pool, _ = self.draw_pool()
        angles, coldness = self.pool[:count].clone().requires_grad_(), self.coldness[:count]
        turns = torch.arange(len(self.order.sites), device=angles.device)
        self.network.requires_grad_(False)
        log_weights = self.log_weights(angles, coldness, turns)
        (slopes,) = torch.autograd.grad(log_weights.sum(), angles)
        self.network.requires_grad_(True)
        groups = log_weights.detach().view(-1, min(GROUP, count))
        pulls = -2 * (groups - groups.mean(1, keepdim=True)).clamp(-2, 2).flatten()
        slopes = slopes.clamp(-0.3, 0.3)
        reach = 0.02 / slopes.abs().amax(1)
        turned = torch.cat([angles + reach[:, None] * slopes, angles - reach[:, None] * slopes]).detach()
        weights = torch.cat([pulls / 2 - 1 / reach, pulls / 2 + 1 / reach]) / (count * self.sites)
        self.descend((weights * self.log_conditionals(turned, coldness.repeat(2), turns)).sum())

    def step_from_data(self) -> None:
        device = self.options.device
        angles = torch.randn(self.options.batch, self.sites + 1, device=device)
        turns = torch.randperm(len(self.order.sites), device=device)[:LIKELIHOOD_SITES]
        self.descend(-self.log_conditionals(angles, torch.ones(len(angles), device=device), turns).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in [("size", 16), ("width", 64), ("layers", 4), ("batch", 16), ("seconds", 2.0)]:
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    model = Model(options)

    def steps_of_one_pool() -> None:
        for _ in range(POOL_STEPS):
            model.step_from_energy()

    seconds = {"energy": seconds_each(steps_of_one_pool, options.seconds, options.device, rounds=2) / POOL_STEPS}
    samples = []
    # PyTorch gets whichever batch suits it best.
    on_card = options.device != "cpu"
    if not on_card:
        seconds["data"] = seconds_each(model.step_from_data, options.seconds, options.device)
    for wave_rows in (1 << 14,) if on_card else (1 << 10, 1 << 12):
        most_lattices = (1 << (23 if on_card else 20)) // model.sites
        coldness = torch.ones(min(wave_rows * 8 // options.size, most_lattices), device=options.device)
        with torch.no_grad():
            on_device = replayed(partial(model.draw, coldness), options)
            draw = lambda: on_device()[0].cpu()  # noqa: B023, E731
            samples.append(seconds_each(draw, options.seconds / 2, options.device, rounds=2) / len(coldness))
    print(json.dumps(seconds | {"sample": min(samples)}))


if __name__ == "__main__":
    main()
