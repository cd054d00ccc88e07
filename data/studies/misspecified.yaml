# A posterior that is wrong: this share of it is given to the wrong confounder value.
environment: random
estimators: [balanced, paper, unadjusted]
sizes: [100]
seeds: 64
sweep:
  posterior_error: [0, 0.05, 0.1, 0.2, 0.4]
