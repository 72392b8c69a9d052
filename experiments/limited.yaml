# yaml-language-server: $schema=schema.json
# The interpolation study of arXiv:2006.11868 (Table 2, Figs. 3 and 4), and a grid over λ and γ.
# About 6 minutes on two cores; with --set size=16, about five times as long.
name: limited
description: Can a model sample the critical region without having seen it?

params:
  size: 8
  grid_seeds: [0]   # --set grid_seeds=[0,1,2] gives the grid error bars too
  all: {from: 0.05, to: 2.05, count: 32}
  critical: {from: 0.75, to: 1.25, count: 15}
  elsewhere: {from: 0.05, to: 2.05, count: 32, exclude: [0.75, 1.25]}

sweep:
  # The paper takes λ, γ = 10, 10 for L = 8 and 1, 100 for L = 16.
  lambda: [0, 1, 10]
  gamma: [0, 0.1, 10, 100]
  training:
    full: {exclude: null}
    limited: {exclude: [0.75, 1.25]}
  variant:
    gan-full: {model: implicit-gan, exclude: null}
    gan-limited: {model: implicit-gan, exclude: [0.75, 1.25]}
    vae-full: {model: c-hg-vae, exclude: null}
  seed: [0, 1, 2]

stages:
  data: {kind: mcmc, size: $size, temperatures: $all, samples: 10000}
  truth: {kind: mcmc, size: $size, temperatures: [$all, $critical], samples: 500}

  # The λ by γ grid, scored inside the critical region.
  model:
    kind: train
    inputs: {data: data}
    only: {seed: $grid_seeds}
    exclude: $training.exclude
    lambda: $lambda
    gamma: $gamma
    seed: $seed
  generated: {kind: sample, inputs: {model: model}, temperatures: $critical, seed: $seed}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  measures: {kind: transition, inputs: {model: model}}

  # Table 2 and Figs. 3 and 4, with default settings.
  default_model: {kind: train, inputs: {data: data}, model: $variant.model, exclude: $variant.exclude, seed: $seed}
  default_samples: {kind: sample, inputs: {model: default_model}, temperatures: [$all, $critical], seed: $seed}
  by_zone:
    kind: metrics
    inputs: {samples: default_samples, reference: truth}
    zones: {critical: $critical, elsewhere: $elsewhere}
  default_measures: {kind: transition, inputs: {model: default_model}, only: {variant: [gan-full, gan-limited]}}
  refined: {kind: refine, inputs: {samples: default_samples}, only: {variant: [gan-limited]}, sweeps: 30}

  report:
    kind: report
    inputs: {results: [scores, measures, by_zone, default_measures, refined, default_samples, default_model]}
    labels: {gan-full: "GAN, all T", gan-limited: "GAN, limited", vae-full: "VAE, all T", variant: model, size: L}
    tables:
      - name: table-2
        title: Table 2. Scores inside the critical region and elsewhere
        stage: by_zone
        zones: [critical, elsewhere]
        columns: [overlap_magnetization, overlap_energy, emd_magnetization, emd_energy,
                  distance_magnetization, distance_energy]
    figures:
      - name: figure-3
        title: Figure 3. The models against Monte Carlo
        columns: 2
        panels:
          - {stage: by_zone, y: [magnetization, energy], for_each: size}
      - name: figure-4
        title: Figure 4. Measures of the transition
        columns: 2
        panels:
          - {stage: default_measures, y: [divergence, fidelity], for_each: size}
          - {stage: by_zone, y: [vorticity, kappa], for_each: size, where: {variant: [gan-full, gan-limited]}}
    claims:
      - says: Inside the critical region, the limited GAN beats a VAE that saw all temperatures
        stage: by_zone
        higher: {variant: gan-limited}
        lower: {variant: vae-full}
        columns: [critical_overlap_magnetization, critical_overlap_energy]
      - says: Leaving the critical region out costs accuracy there
        stage: by_zone
        higher: {variant: gan-full}
        lower: {variant: gan-limited}
        columns: [critical_overlap_magnetization, critical_overlap_energy]
    # The paper states no unit for its EMD, so only its overlaps are shown.
    published:
      - {source: Table 2, size: 8, stage: by_zone, axes: {variant: vae-full}, values: {
          critical_overlap_magnetization: 34.05, critical_overlap_energy: 9.43,
          elsewhere_overlap_magnetization: 58.22, elsewhere_overlap_energy: 10.58}}
      - {source: Table 2, size: 8, stage: by_zone, axes: {variant: gan-full}, values: {
          critical_overlap_magnetization: 75.37, critical_overlap_energy: 71.07,
          elsewhere_overlap_magnetization: 76.06, elsewhere_overlap_energy: 67.03}}
      - {source: Table 2, size: 8, stage: by_zone, axes: {variant: gan-limited}, values: {
          critical_overlap_magnetization: 74.56, critical_overlap_energy: 60.66,
          elsewhere_overlap_magnetization: 76.89, elsewhere_overlap_energy: 64.42}}
      - {source: Table 2, size: 16, stage: by_zone, axes: {variant: vae-full}, values: {
          critical_overlap_magnetization: 57.75, critical_overlap_energy: 0.03,
          elsewhere_overlap_magnetization: 37.78, elsewhere_overlap_energy: 0.0}}
      - {source: Table 2, size: 16, stage: by_zone, axes: {variant: gan-full}, values: {
          critical_overlap_magnetization: 73.55, critical_overlap_energy: 77.03,
          elsewhere_overlap_magnetization: 65.46, elsewhere_overlap_energy: 71.67}}
      - {source: Table 2, size: 16, stage: by_zone, axes: {variant: gan-limited}, values: {
          critical_overlap_magnetization: 48.43, critical_overlap_energy: 40.99,
          elsewhere_overlap_magnetization: 50.04, elsewhere_overlap_energy: 40.33}}
