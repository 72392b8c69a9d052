description: Configurations from the spin-wave approximation, which has no vortices and holds at low T
command: [python3, spin_waves.py]
params: {size: 8, temperatures: [0.1, 0.5], samples: 500, seed: 0}
outputs: {configurations: {size: $size, temperatures: $temperatures, samples: $samples}}
