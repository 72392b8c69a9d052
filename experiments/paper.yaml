# yaml-language-server: $schema=schema.json
# The claims of arXiv:2006.11868, on the networks that its group has published.
# About 5 minutes on two cores. Further runs:
#   our networks:          --set networks=xyexp
#   the paper's L = 16:    --set size=16 --set lambda=1 --set gamma=100 --set variant=both
#   a gap somewhere else:  --set networks=xyexp --set size=16 --set gamma=0 --set variant=limited --set gap=[1.25,1.75]
name: paper
description: Do λ and γ help the paper's own networks, do they interpolate, and do their critics point to the transition?

params:
  networks: paper
  size: 8
  lambda: 10
  gamma: 10
  gap: [0.75, 1.25]
  all: {from: 0.05, to: 2.05, count: 32}
  critical: {from: 0.75, to: 1.25, count: 15}

sweep:
  variant:
    neither: &neither {lambda: 0, gamma: 0, exclude: null, auxiliary_rate: null}
    lambda: {<<: *neither, lambda: $lambda}
    both: &both {<<: *neither, lambda: $lambda, gamma: $gamma}
    limited: {<<: *both, exclude: $gap}
    # By default A hardly learns. At a hundredth of the generator's rate, as in the group's code, it does.
    hundredth: {<<: *both, auxiliary_rate: 0.01}
  seed: [0, 1, 2]
  # A peak is a window whose mean lies above those on both its sides.
  window:
    cold: {temperatures: [0.55, 0.65, 0.75]}
    critical: {temperatures: [0.85, 0.95, 1.05]}
    between: {temperatures: 1.1}
    warm: {temperatures: [1.15, 1.25, 1.35]}
    hot: {temperatures: [1.55, 1.65, 1.75]}

stages:
  data: {kind: mcmc, size: $size, temperatures: $all, samples: 10000}
  truth: {kind: mcmc, size: $size, temperatures: [$all, $critical], samples: 500}
  model:
    kind: train
    inputs: {data: data}
    networks: $networks
    lambda: $variant.lambda
    gamma: $variant.gamma
    exclude: $variant.exclude
    auxiliary_rate: $variant.auxiliary_rate
    seed: $seed
  generated: {kind: sample, inputs: {model: model}, temperatures: [$all, $critical], seed: $seed}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}, zones: {grid: $all, critical: $critical}}
  measures: {kind: transition, inputs: {model: model}, temperatures: $all, seed: $seed}
  windows: {kind: transition, inputs: {model: model}, temperatures: $window.temperatures, seed: $seed}

  report:
    kind: report
    inputs: {results: [scores, measures, windows, generated]}
    labels: {grid: all 32 T}
    figures:
      - name: critics
        title: The two signs of a transition
        panels: [{stage: measures, y: [divergence, fidelity]}]
    claims:
      - {says: λ helps, stage: scores, higher: {variant: lambda}, lower: {variant: neither},
         columns: &everywhere [grid_overlap_magnetization, grid_overlap_energy]}
      - {says: γ helps, stage: scores, higher: {variant: both}, lower: {variant: lambda}, columns: *everywhere}
      - {says: γ helps when A learns, stage: scores, higher: {variant: hundredth}, lower: {variant: lambda}, columns: *everywhere}
      - {says: Leaving the critical region out costs accuracy there, stage: scores, higher: {variant: both}, lower: {variant: limited},
         columns: [critical_overlap_magnetization, critical_overlap_energy]}
      - &rises {says: The fidelity rises toward T = 0.95, stage: windows, columns: [fidelity],
         higher: {variant: both, window: critical}, lower: {variant: both, window: cold}}
      - {<<: *rises, says: The fidelity falls beyond T = 0.95, lower: {variant: both, window: warm}}
      - &first {says: The divergence rises toward T = 0.95, stage: windows, columns: [divergence],
         higher: {variant: hundredth, window: critical}, lower: {variant: hundredth, window: cold}}
      - {<<: *first, says: The divergence dips after a first peak, lower: {variant: hundredth, window: between}}
      - &second {<<: *first, says: The divergence rises to a second peak,
         higher: {variant: hundredth, window: warm}, lower: {variant: hundredth, window: between}}
      - {<<: *second, says: The divergence falls beyond T = 1.25, lower: {variant: hundredth, window: hot}}
    published:
      - {source: Tables 1 and 2, size: 8, stage: scores, axes: {variant: both}, values: {
          grid_overlap_magnetization: 76.69, grid_overlap_energy: 68.28,
          critical_overlap_magnetization: 75.37, critical_overlap_energy: 71.07}}
      - {source: Table 2, size: 8, stage: scores, axes: {variant: limited}, values: {
          critical_overlap_magnetization: 74.56, critical_overlap_energy: 60.66}}
      - {source: Tables 1 and 2, size: 16, stage: scores, axes: {variant: both}, values: {
          grid_overlap_magnetization: 67.34, grid_overlap_energy: 73.38,
          critical_overlap_magnetization: 73.55, critical_overlap_energy: 77.03}}
