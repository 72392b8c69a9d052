# yaml-language-server: $schema=schema.json
# The graph of limited.yaml, with a smaller grid and short trainings: about a minute on two cores.
# Its models are undertrained; limited.yaml has the real scores.
name: quick
description: Can a briefly trained model sample the critical region without having seen it?

params:
  size: 8
  steps: 2000
  seed: 0
  all: {from: 0.05, to: 2.05, count: 32}
  critical: {from: 0.75, to: 1.25, count: 15}
  elsewhere: {from: 0.05, to: 2.05, count: 32, exclude: [0.75, 1.25]}

sweep:
  lambda: [0, 10]
  gamma: [0, 10]
  training:
    full: {exclude: null}
    limited: {exclude: [0.75, 1.25]}
  variant:
    gan-full: {model: implicit-gan, exclude: null}
    gan-limited: {model: implicit-gan, exclude: [0.75, 1.25]}
    vae-full: {model: c-hg-vae, exclude: null}

stages:
  data: {kind: mcmc, size: $size, temperatures: $all, samples: 10000}
  truth: {kind: mcmc, size: $size, temperatures: [$all, $critical], samples: 500}

  model:
    kind: train
    inputs: {data: data}
    exclude: $training.exclude
    lambda: $lambda
    gamma: $gamma
    steps: $steps
    seed: $seed
  generated: {kind: sample, inputs: {model: model}, temperatures: $critical, seed: $seed}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  measures: {kind: transition, inputs: {model: model}}

  default_model: {kind: train, inputs: {data: data}, model: $variant.model, exclude: $variant.exclude, steps: $steps, seed: $seed}
  default_samples: {kind: sample, inputs: {model: default_model}, temperatures: [$all, $critical], seed: $seed}
  by_zone:
    kind: metrics
    inputs: {samples: default_samples, reference: truth}
    zones: {critical: $critical, elsewhere: $elsewhere}
  refined: {kind: refine, inputs: {samples: default_samples}, only: {variant: [gan-limited]}, sweeps: 30}

  report:
    kind: report
    inputs: {results: [scores, measures, by_zone, refined, default_samples, default_model]}
    figures:
      - name: observables
        title: The models against Monte Carlo
        panels: [{stage: by_zone, y: [magnetization, energy]}]
