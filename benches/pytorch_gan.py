"""xyexp's ImplicitGAN in PyTorch: the same networks, losses, batch and optimiser.

Prints one JSON object with the seconds of a training step and of one sample.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEAK = 0.2
NOISE = 4
JITTER = 0.3
LAMBDA = 10.0

Result = TypeVar("Result")


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def leaky(x: Tensor) -> Tensor:
    return F.leaky_relu(x, LEAK)


def condition(temperature: Tensor) -> Tensor:
    return (temperature**1.5 - 1) / 1.5


class Periodic(nn.Module):
    """A convolution on the torus. Padding by `cat` keeps the channels last."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> None:
        super().__init__()
        self.conv, self.margin = nn.Conv2d(inputs, outputs, kernel, stride), kernel // 2

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([x[:, :, -self.margin :], x, x[:, :, : self.margin]], 2)
        x = torch.cat([x[:, :, :, -self.margin :], x, x[:, :, :, : self.margin]], 3)
        return self.conv(channels_last(x))


class Block(nn.Module):
    """A convolution with a scale and a shift that follow the temperature, if it is told one."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = Periodic(inputs, outputs, stride)
        self.gain = nn.Parameter(torch.zeros(1, outputs, 1, 1))
        self.shift = nn.Parameter(torch.zeros(1, outputs, 1, 1))

    def forward(self, x: Tensor, t: Tensor | None) -> Tensor:
        return self.conv(x) if t is None else torch.addcmul(self.shift * t, self.conv(x), 1 + self.gain * t)


class Generator(nn.Module):
    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.sizes = [size]
        while self.sizes[0] > 2:
            self.sizes.insert(0, (self.sizes[0] + 1) // 2)
        self.first = Block(NOISE, width)
        self.finer = nn.ModuleList(Block(width + NOISE, width) for _ in self.sizes[1:])
        self.extra = Block(width, width)
        self.last = Periodic(width + NOISE, 2)

    def forward(self, temperature: Tensor) -> Tensor:
        t = temperature.view(-1, 1, 1, 1)
        noises = [
            torch.randn(len(t), side, side, NOISE, device=t.device).permute(0, 3, 1, 2) * t.sqrt()
            for side in self.sizes
        ]
        t = condition(t)
        h = leaky(self.first(noises[0], t))
        for block, side, noise in zip(self.finer, self.sizes[1:], noises[1:], strict=True):
            h = F.interpolate(h, size=side)
            h = h + leaky(block(torch.cat([h, noise], 1), t))
        h = h + leaky(self.extra(h, t))
        out = self.last(torch.cat([h, noises[-1]], 1))
        return out * (out.square().sum(1, keepdim=True) + 1e-12).rsqrt()


class Critic(nn.Module):
    """The discriminator, which is told T, or the auxiliary network, which is not."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.first = Block(2, width)
        self.second = Block(2 * width, 2 * width, 2)
        self.third = Block(2 * width, 2 * width, 2)
        self.hidden = nn.Linear(3 + 6 * width, 128)
        self.gain = nn.Parameter(torch.zeros(128))
        self.shift = nn.Parameter(torch.zeros(128))
        self.last = nn.Linear(256, outputs)

    def forward(self, spins: Tensor, temperature: Tensor | None) -> Tensor:
        turn = JITTER * torch.randn(len(spins), 1, 1, 1, device=spins.device)
        x, y = spins[:, :1], spins[:, 1:]
        spins = torch.cat([x * turn.cos() - y * turn.sin(), x * turn.sin() + y * turn.cos()], 1)
        t = None if temperature is None else condition(temperature).view(-1, 1, 1, 1)
        linear = self.first(spins, t)
        first = torch.cat([leaky(linear), linear.square()], 1)
        second = leaky(self.second(first, t))
        means = [one.mean((2, 3)) for one in (spins, first, second, leaky(self.third(second, t)))]
        length = (means[0].square().sum(1, keepdim=True) + 1e-6).sqrt()
        hidden = self.hidden(torch.cat([*means, ((length + 0.01) / (1.01 - length)).log()], 1))
        if t is not None:
            hidden = hidden * (1 + self.gain * t.view(-1, 1)) + self.shift * t.view(-1, 1)
        return self.last(torch.cat([leaky(hidden), hidden.square()], 1))


def with_temperature(x: Tensor, temperature: Tensor | None) -> Tensor:
    return x if temperature is None else torch.cat([x, temperature.view(-1, 1, 1, 1).expand_as(x[:, :1])], 1)


class PaperGenerator(nn.Module):
    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.size = size
        shapes = [(2, width // 2, 5), (width // 2, width, 5), (width, 2 * width, 3), (2 * width, 2, 3)]
        self.layers = nn.ModuleList(Periodic(inputs, outputs, kernel=kernel) for inputs, outputs, kernel in shapes)

    def forward(self, temperature: Tensor) -> Tensor:
        noise = torch.randn(len(temperature), 1, self.size, self.size, device=temperature.device)
        h = with_temperature(noise, temperature)
        for layer in self.layers[:-1]:
            h = layer(h).tanh()
        out = self.layers[-1](h)
        return out * (out.square().sum(1, keepdim=True) + 1e-12).rsqrt()


class PaperCritic(nn.Module):
    def __init__(self, size: int, width: int, outputs: int) -> None:
        super().__init__()
        widths = [width // 2, 5 * width // 8, width, 2 * width]
        first = Periodic(3 if outputs == 1 else 2, widths[0])
        self.layers = nn.ModuleList([first, *(nn.Conv2d(a, b, 3) for a, b in itertools.pairwise(widths))])
        self.hidden = nn.Linear(widths[-1] * (size - 6) ** 2, 16)
        self.last = nn.Linear(16, outputs)

    def forward(self, spins: Tensor, temperature: Tensor | None) -> Tensor:
        h = with_temperature(spins, temperature)
        for layer in self.layers:
            h = layer(h).tanh()
        return self.last(self.hidden(h.permute(0, 2, 3, 1).flatten(1)).tanh())


class Gan:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        device, size = options.device, options.size
        networks: list[nn.Module] = [Generator(size, options.width), Critic(options.width, 1), Critic(options.width, 2)]
        if options.paper:
            networks = [PaperGenerator(size, options.width), *(PaperCritic(size, options.width, n) for n in (1, 2))]
        for network in networks:
            network.to(device, memory_format=torch.channels_last)
        self.weights = [list(network.parameters()) for network in networks]
        self.average = [weight.detach().clone() for weight in self.weights[0]]
        self.optimisers = [
            torch.optim.Adam(weights, rate, (0.0, 0.99), fused=True, capturable=device != "cpu")
            for weights, rate in zip(self.weights, (5e-4, 2e-3, 5e-4), strict=True)
        ]
        self.generator, self.discriminator, self.auxiliary = networks
        self.temperatures = 0.05 + 2 * torch.rand(20_000, device=device)
        self.angles = torch.randn(20_000, size, size, device=device) * self.temperatures.view(-1, 1, 1)

        def prepare(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
            return torch.compile(function, dynamic=False) if options.compile else function

        self.generate = prepare(self.generator)
        self.critics_loss = prepare(self.loss_of_critics)
        self.generator_loss = prepare(self.loss_of_generator)
        self.sample = prepare(self.draw)

    def surprise(self, spins: Tensor, temperature: Tensor) -> Tensor:
        mean, log_width = self.auxiliary(spins, None).unbind(1)
        return (0.5 * ((temperature - 1 - mean) * (-log_width).exp()).square() + log_width).mean()

    def loss_of_critics(self, real: Tensor, both: Tensor, temperature: Tensor) -> Tensor:
        of_real, of_fake = self.discriminator(both, temperature.repeat(2)).chunk(2)
        seen = (both, temperature.repeat(2)) if self.options.paper else (real, temperature)
        return F.softplus(-of_real).mean() + F.softplus(of_fake).mean() + self.surprise(*seen)

    def loss_of_generator(self, fake: Tensor, temperature: Tensor) -> Tensor:
        loss = F.softplus(-self.discriminator(fake, temperature)).mean()
        loss = loss + LAMBDA * fake[:, 1].mean((1, 2)).square().mean()
        return loss + self.options.gamma * self.surprise(fake, temperature) if self.options.gamma else loss

    def shifted(self, spins: Tensor) -> Tensor:
        if self.options.paper:
            return spins
        return spins.roll(torch.randint(self.options.size, (2,)).tolist(), (2, 3))

    def step(self) -> None:
        chosen = torch.randint(len(self.angles), (self.options.batch,), device=self.options.device)
        angles, temperature = self.angles[chosen], self.temperatures[chosen]
        real = torch.stack([angles.cos(), angles.sin()], 3).permute(0, 3, 1, 2)
        fake = self.generate(temperature)
        critics = self.weights[1] + self.weights[2]
        self.critics_loss(real, self.shifted(torch.cat([real, fake.detach()])), temperature).backward()
        for optimiser in self.optimisers[1:]:
            optimiser.step()
            optimiser.zero_grad()
        for weight in critics:
            weight.requires_grad_(False)
        self.generator_loss(self.shifted(fake), temperature).backward()
        for weight in critics:
            weight.requires_grad_(True)
        self.optimisers[0].step()
        self.optimisers[0].zero_grad()
        with torch.no_grad():
            torch._foreach_lerp_(self.average, list(self.weights[0]), 0.005)

    def draw(self, temperature: Tensor) -> Tensor:
        spins = self.generator(temperature)
        turn = math.tau * torch.rand(len(spins), 1, 1, device=spins.device)
        return torch.remainder(torch.atan2(spins[:, 1], spins[:, 0]) + turn, math.tau)


def replayed(action: Callable[[], Result], options: argparse.Namespace) -> Callable[[], Result]:
    """On a card, a compiled action as one CUDA graph. It must not read back, and its result stays in one place."""
    if options.device == "cpu" or not options.compile:
        return action
    # Compiling and autotuning cannot be captured, and PyTorch asks for them to happen on another stream.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            action()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        result = action()

    def replay() -> Result:
        graph.replay()
        return result

    return replay


def seconds_each(action: Callable[[], Any], budget: float, device: str, rounds: int = 5) -> float:
    """The best of some rounds, after a warm-up that also compiles."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            action()
        if device != "cpu":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    timed(2)
    count = max(1, int(budget / rounds / timed(1)))
    return min(timed(count) for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in [("size", 8), ("width", 16), ("batch", 64), ("gamma", 0.0), ("seconds", 2.0)]:
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--paper", action="store_true", help="the networks of the paper's group")
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    results = {}
    for threads in options.threads:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        gan = Gan(options)
        step = seconds_each(replayed(gan.step, options), options.seconds, options.device)
        samples = []
        # PyTorch gets whichever batch suits it best.
        for sites in (1 << 14, 1 << 17) if options.device == "cpu" else (1 << 21,):
            temperature = torch.ones(max(sites // options.size**2, 1), device=options.device)
            with torch.inference_mode() if options.device == "cpu" else torch.no_grad():
                on_device = replayed(partial(gan.sample, temperature), options)
                draw = lambda: on_device().cpu()  # noqa: B023, E731
                samples.append(seconds_each(draw, options.seconds / 4, options.device) / len(temperature))
        results[threads] = {"step": step, "sample": min(samples)}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
