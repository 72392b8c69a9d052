# yaml-language-server: $schema=schema.json
# Beyond the paper: an exact sampler that learns from the energy alone, and its cost beside Monte Carlo's.
# About 7 core-minutes. Add --sweep size=8,16,32,64,128 for one more size.
name: exact
description: How far past its training sizes does a sampler that has seen no data stay exact, and at what cost?

params:
  seed: 0
  critical: {from: 0.75, to: 1.25, count: 6}

sweep:
  size: [8, 16, 32, 64]

stages:
  # The true samples only watch the training, for what the model might miss.
  held_out: {kind: mcmc, size: 32, temperatures: $critical, samples: 500}
  model:
    kind: train
    inputs: {validation: held_out}
    model: autoregressive
    size: [16, 32]
    temperatures: $critical
    seed: $seed

  raw: {kind: sample, inputs: {model: model}, size: $size, temperatures: $critical, samples: 2000, seed: $seed}
  corrected: {kind: correct, inputs: {samples: raw}, method: reweight}
  measured: {kind: observables, inputs: {samples: corrected}}
  monte_carlo: {kind: mcmc, size: $size, temperatures: $critical, samples: 2000, keep: false}

  # The model's own answer to a change of T, which needs no energy, follows the specific heat.
  fisher: {kind: transition, inputs: {model: model}, size: 16, temperatures: {from: 0.75, to: 1.25, count: 11}, samples: 5000}

  report:
    kind: report
    inputs: {results: [corrected, measured, monte_carlo, fisher, model]}
    labels: {size: L, ess: ESS}
    figures:
      - name: ess
        title: The effective share of samples, from a model that was trained up to L = 32
        panels:
          - {stage: corrected, x: size, y: ess, log: x, title: mean over T}
          - {stage: corrected, x: size, y: ess, curves: temperature, log: x}
      - name: fisher
        panels: [{stage: fisher, y: fisher}]
