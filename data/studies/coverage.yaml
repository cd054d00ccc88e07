# The interval as transitions go from saying nothing of the confounder to saying much.
environment: random
estimators: [balanced, unadjusted]
sizes: [100]
seeds: 400
sweep:
  reveal: [0, 0.25, 0.5, 1]
