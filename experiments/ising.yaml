# yaml-language-server: $schema=schema.json
# The Ising model's critical point, from the Binder cumulants of five lattice sizes. About 2 minutes on one core.
name: ising
description: Do the Binder cumulants cross at Onsager's temperature?

params:
  samples: 200000

sweep:
  size: [16, 24, 32, 48, 64]

stages:
  observables:
    kind: mcmc
    system: ising
    size: $size
    temperatures: {from: 2.23, to: 2.31, count: 9}
    samples: $samples
    keep: false
  fit: {kind: crossing, inputs: {observables: observables}, gather: [size]}
  domains: {kind: mcmc, system: ising, size: 64, temperatures: [2, 2.269, 2.6], samples: 16}
  report:
    kind: report
    inputs: {results: [fit, observables, domains]}
    published:
      - {source: "exact (Onsager)", stage: fit, values: {t_c: 2.269185, eta: 0.25}}
