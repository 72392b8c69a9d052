# yaml-language-server: $schema=schema.json
# The BKT temperature, from the helicity modulus of five lattice sizes. About 1.5 core-minutes.
name: bkt
description: Where does the helicity modulus follow its logarithmic finite-size law?

params:
  samples: 50000

sweep:
  size: [16, 24, 32, 48, 64]

stages:
  helicity:
    kind: mcmc
    size: $size
    temperatures: {from: 0.8, to: 1.0, count: 11}
    samples: $samples
    keep: false
  fit: {kind: bkt, inputs: {observables: helicity}, gather: [size]}
  report: {kind: report, inputs: {results: [fit, helicity]}}
