description: Spin-spin correlation against distance
command: [python3, correlation.py]
inputs: {samples: configurations}
params: {max_distance: 8}
outputs: {files: [correlation.csv]}
modifies_inputs: false
