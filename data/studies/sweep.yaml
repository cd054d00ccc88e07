# The error against the penalty C. All values share one gram artifact.
environment: random
estimators: [balanced, paper]
sizes: [100]
seeds: 32
sweep:
  C: [0.001, 0.01, 0.1, 1, 10, 100, 1000]
