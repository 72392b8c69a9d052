description: A normalising flow in PyTorch, with a density
model:
  train: [python3, train.py]
  sample: [python3, sample.py]
  sample_only: [sample.py]
  density: true
  systems: [xy]
resumable: true
params: {width: 32, stretches: 4, steps: 4000, batch: 64, learning_rate: 0.005}
