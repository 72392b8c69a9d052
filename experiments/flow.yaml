# yaml-language-server: $schema=schema.json
# A model of one's own (plugins/flow, which needs Python 3 with PyTorch) beside the GAN and the autoregressive model.
# About 2 core-minutes.
name: flow
description: How does a normalising flow compare in a critical region that no model has seen?

params:
  size: 8
  steps: null   # null stands for each model's default
  samples: 10000
  gap: [0.75, 1.25]
  critical: {from: 0.75, to: 1.25, count: 5}
  # Models are watched and chosen outside the gap, so that the test inside it stays a test.
  beside: [0.5, 0.7, 1.3, 1.5]

sweep:
  model: [flow, implicit-gan, autoregressive]
  width: [16, 32]

stages:
  data: {kind: mcmc, size: $size, temperatures: {from: 0.35, to: 1.65, count: 27}, samples: 10000}
  held_out: {kind: mcmc, size: $size, temperatures: $beside, samples: 500}
  truth: {kind: mcmc, size: $size, temperatures: $critical, samples: 500}
  monte_carlo: {kind: mcmc, size: $size, temperatures: $critical, samples: 50000, keep: false}

  # Each model at two widths, of which the better goes on.
  candidates:
    {kind: train, inputs: {data: data, validation: held_out}, model: $model, exclude: $gap, width: $width, steps: $steps}
  trial: {kind: sample, inputs: {model: candidates}, temperatures: $beside}
  trial_scores: {kind: metrics, inputs: {samples: trial, reference: held_out}}
  best: {kind: pick, inputs: {candidates: candidates, scores: trial_scores}, gather: [width], best: distance_energy}

  generated: {kind: sample, inputs: {model: best}, temperatures: $critical}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}

  # The two models with a density can be made exact.
  many: {kind: sample, inputs: {model: best}, only: {model: [flow, autoregressive]}, temperatures: $critical, samples: $samples}
  reweighted: {kind: correct, inputs: {samples: many}, method: reweight}
  corrected: {kind: observables, inputs: {samples: reweighted}}

  report: {kind: report, inputs: {results: [scores, reweighted, corrected, monte_carlo, generated, candidates]}}
