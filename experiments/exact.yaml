# yaml-language-server: $schema=schema.json
# Beyond the paper: a sampler with a known density, whose error can be removed, beside the GAN.
# About 3 minutes on two cores.
name: exact
description: A GAN and an autoregressive model in a critical region that neither has seen, raw and corrected.

params:
  size: 16
  seed: 0
  gap: [0.75, 1.25]
  critical: {from: 0.75, to: 1.25, count: 15}

sweep:
  method: [metropolis, reweight]

stages:
  data: {kind: mcmc, size: $size, temperatures: {from: 0.05, to: 2.05, count: 32}, samples: 10000}
  truth: {kind: mcmc, size: $size, temperatures: $critical, samples: 500}
  monte_carlo: {kind: mcmc, size: $size, temperatures: $critical, samples: 20000, keep: false}

  gan: {kind: train, inputs: {data: data}, model: implicit-gan, exclude: $gap, seed: $seed}
  autoregressive: {kind: train, inputs: {data: data}, model: autoregressive, exclude: $gap, seed: $seed}

  # Scores as in the paper, with 500 samples on each side.
  gan_few: {kind: sample, inputs: {model: gan}, temperatures: $critical, seed: $seed}
  raw_few: {kind: sample, inputs: {model: autoregressive}, temperatures: $critical, seed: $seed}
  gan_scores: {kind: metrics, inputs: {samples: gan_few, reference: truth}}
  raw_scores: {kind: metrics, inputs: {samples: raw_few, reference: truth}}

  # Observables, with enough samples to show what the scores cannot.
  gan_samples: {kind: sample, inputs: {model: gan}, temperatures: $critical, samples: 10000, seed: $seed}
  raw_samples: {kind: sample, inputs: {model: autoregressive}, temperatures: $critical, samples: 10000, seed: $seed}
  corrected_samples: {kind: correct, inputs: {samples: raw_samples}, method: $method, seed: $seed}
  from_gan: {kind: observables, inputs: {samples: gan_samples}}
  raw: {kind: observables, inputs: {samples: raw_samples}}
  corrected: {kind: observables, inputs: {samples: corrected_samples}}

  report:
    kind: report
    inputs:
      results: [gan_scores, raw_scores, monte_carlo, from_gan, raw, corrected,
                gan_samples, raw_samples, corrected_samples, gan, autoregressive]
