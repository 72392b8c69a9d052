# yaml-language-server: $schema=schema.json
# Table 1 and Fig. 2 of arXiv:2006.11868: three models, trained and scored at all temperatures.
# About 4 minutes on two cores; with --set size=16, about four times as long.
name: baselines
description: ImplicitGAN against a plain conditional GAN and a VAE.

params:
  size: 8
  all: {from: 0.05, to: 2.05, count: 32}

sweep:
  variant:   # null stands for the model's default
    implicit-gan: &defaults {model: implicit-gan, lambda: null, gamma: null, jitter: null, auxiliary_data: null, auxiliary_rate: null, steps: null}
    c-gan: {<<: *defaults, model: c-gan}
    c-hg-vae: {<<: *defaults, model: c-hg-vae}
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
  report:
    kind: report
    inputs: {results: [scores, generated, model]}
    claims:
      - {says: "ImplicitGAN beats the VAE", stage: scores, higher: {variant: implicit-gan}, lower: {variant: c-hg-vae}}
      - {says: "ImplicitGAN beats the C-GAN", stage: scores, higher: {variant: implicit-gan}, lower: {variant: c-gan}}
      - {says: "The VAE beats the C-GAN", stage: scores, higher: {variant: c-hg-vae}, lower: {variant: c-gan}}
    published:
      - {source: Table 1, size: 8, stage: scores, axes: {variant: c-gan}, values: {overlap_magnetization: 29.31, overlap_energy: 9.43}}
      - {source: Table 1, size: 8, stage: scores, axes: {variant: c-hg-vae}, values: {overlap_magnetization: 52.18, overlap_energy: 10.29}}
      - {source: Table 1, size: 8, stage: scores, axes: {variant: implicit-gan}, values: {overlap_magnetization: 76.69, overlap_energy: 68.28}}
      - {source: Table 1, size: 16, stage: scores, axes: {variant: c-gan}, values: {overlap_magnetization: 7.97, overlap_energy: 13.64}}
      - {source: Table 1, size: 16, stage: scores, axes: {variant: c-hg-vae}, values: {overlap_magnetization: 42.78, overlap_energy: 0.62}}
      - {source: Table 1, size: 16, stage: scores, axes: {variant: implicit-gan}, values: {overlap_magnetization: 67.34, overlap_energy: 73.38}}
