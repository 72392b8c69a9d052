# yaml-language-server: $schema=schema.json
# The two example plugins at work. They need Python 3 with NumPy. A few seconds.
name: plugins
description: How far does the spin-wave approximation hold?

params:
  size: 16
  temperatures: [0.1, 0.3, 0.5, 0.7, 0.9]

stages:
  truth: {kind: mcmc, size: $size, temperatures: $temperatures, samples: 500}
  waves: {kind: spin_waves, size: $size, temperatures: $temperatures}
  scores: {kind: metrics, inputs: {samples: waves, reference: truth}}
  true_correlation: {kind: correlation, inputs: {samples: truth}}
  wave_correlation: {kind: correlation, inputs: {samples: waves}}
  report: {kind: report, inputs: {results: [scores, true_correlation, wave_correlation]}}
