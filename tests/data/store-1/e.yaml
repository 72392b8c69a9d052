# Its cache/ was written by xyexp 0.1.0, and every later version must open it whole. Never write it anew.
sweep:
  model: [autoregressive, implicit-gan]
stages:
  data: {kind: mcmc, size: 4, temperatures: [0.5, 1.5], samples: 16}
  truth: {kind: mcmc, size: 4, temperatures: 1, samples: 8}
  model: {kind: train, inputs: {data: data}, model: $model, steps: 3, width: 2, discriminator_width: 2, head_width: 2}
  generated: {kind: sample, inputs: {model: model}, temperatures: 1, samples: 8}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}, only: {model: implicit-gan}}
