# yaml-language-server: $schema=schema.json
# Fig. 4 of arXiv:2006.11868: the divergence, the GAN fidelity, the mean of D and the vorticity, over seeds.
# About 3 minutes on two cores, and seconds after baselines.yaml; with --set size=16, about four times as long.
name: transition
description: Do a GAN's own critics point to the transition?

params:
  size: 8
  all: {from: 0.05, to: 2.05, count: 32}

sweep:
  variant:   # null stands for the model's default
    implicit-gan: &defaults {model: implicit-gan, lambda: null, gamma: null, jitter: null, auxiliary_data: null, auxiliary_rate: null, steps: null}
    # The paper's settings for L = 8 and for L = 16, on our networks. A learns at the rate of the group's code.
    paper-10-10: &paper {model: implicit-gan, lambda: 10, gamma: 10, jitter: 0, auxiliary_data: generated, auxiliary_rate: 0.01, steps: 5000}
    paper-1-100: {<<: *paper, lambda: 1, gamma: 100}
  seed: [0, 1, 2]

stages:
  data: {kind: mcmc, size: $size, temperatures: $all, samples: 10000}
  truth: {kind: mcmc, size: $size, temperatures: $all, samples: 500}
  model:
    kind: train
    inputs: {data: data}
    model: $variant.model
    lambda: $variant.lambda
    gamma: $variant.gamma
    jitter: $variant.jitter
    auxiliary_data: $variant.auxiliary_data
    auxiliary_rate: $variant.auxiliary_rate
    steps: $variant.steps
    seed: $seed
  generated: {kind: sample, inputs: {model: model}, temperatures: $all, seed: $seed}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  measures: {kind: transition, inputs: {model: model}, temperatures: $all, seed: $seed}
  report: {kind: report, inputs: {results: [measures, scores, generated]}}
