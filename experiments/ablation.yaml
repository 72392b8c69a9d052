# yaml-language-server: $schema=schema.json
# Table 3 of arXiv:2006.11868: from the C-GAN to ImplicitGAN in six steps, with κ against T.
# About 20 minutes on two cores; with --set size=8, about a third of that.
name: ablation
description: Which of ImplicitGAN's parts matter?

params:
  size: 16
  all: {from: 0.05, to: 2.05, count: 32}

sweep:
  step:   # each adds to the one above; null stands for the model's default
    1-c-gan: &one {model: c-gan, site_noise: null, vectors: null, periodic: null, align: null, noise: null,
                   lambda: null, gamma: null, jitter: null, auxiliary_data: null, auxiliary_rate: null, steps: 5000}
    2-no-site-noise: &two {<<: *one, site_noise: false}
    3-vectors-periodic: &three {<<: *two, vectors: true, periodic: true}
    4-aligned: &four {<<: *three, align: true}
    5-lambda: &five {<<: *four, lambda: 1}
    6-gamma: &six {<<: *five, gamma: 100, auxiliary_data: generated, auxiliary_rate: 0.01}
    # Beyond the paper's ladder: fresh noise at every scale, and then our defaults.
    7-lattice-noise: {<<: *six, model: implicit-gan, noise: lattice, jitter: 0}
    8-defaults: {<<: *one, model: implicit-gan, steps: null}
  seed: [0, 1, 2]

stages:
  data: {kind: mcmc, size: $size, temperatures: $all, samples: 10000}
  truth: {kind: mcmc, size: $size, temperatures: $all, samples: 500}
  model:
    kind: train
    inputs: {data: data}
    model: $step.model
    site_noise: $step.site_noise
    vectors: $step.vectors
    periodic: $step.periodic
    align: $step.align
    noise: $step.noise
    lambda: $step.lambda
    gamma: $step.gamma
    jitter: $step.jitter
    auxiliary_data: $step.auxiliary_data
    auxiliary_rate: $step.auxiliary_rate
    steps: $step.steps
    seed: $seed
  generated: {kind: sample, inputs: {model: model}, temperatures: $all, seed: $seed}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  report:
    kind: report
    inputs: {results: [scores, generated, model]}
    claims:
      - {says: "Dropping the Gaussian per site helps", stage: scores, higher: {step: 2-no-site-noise}, lower: {step: 1-c-gan}}
      - {says: "Unit vectors and periodic padding help", stage: scores, higher: {step: 3-vectors-periodic}, lower: {step: 2-no-site-noise}}
      - {says: "Turning samples onto x helps", stage: scores, higher: {step: 4-aligned}, lower: {step: 3-vectors-periodic}}
      - {says: "The λ term helps", stage: scores, higher: {step: 5-lambda}, lower: {step: 4-aligned}}
      - {says: "The γ term helps", stage: scores, higher: {step: 6-gamma}, lower: {step: 5-lambda}}
    published:
      - {source: Table 3, size: 16, stage: scores, axes: {step: 1-c-gan}, values: {overlap_magnetization: 7.97, overlap_energy: 16.64}}
      - {source: Table 3, size: 16, stage: scores, axes: {step: 2-no-site-noise}, values: {overlap_magnetization: 20.6, overlap_energy: 18.38}}
      - {source: Table 3, size: 16, stage: scores, axes: {step: 3-vectors-periodic}, values: {overlap_magnetization: 41.18, overlap_energy: 35.27}}
      - {source: Table 3, size: 16, stage: scores, axes: {step: 4-aligned}, values: {overlap_magnetization: 67.07, overlap_energy: 47.25}}
      - {source: Table 3, size: 16, stage: scores, axes: {step: 5-lambda}, values: {overlap_magnetization: 69.28, overlap_energy: 37.18}}
      - {source: Table 3, size: 16, stage: scores, axes: {step: 6-gamma}, values: {overlap_magnetization: 67.34, overlap_energy: 73.38}}
