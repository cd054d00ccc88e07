# A nonlinear problem whose confounder is known only through eight draws per row.
environment: {name: pendulum, draws: 8}
estimators: [balanced, paper, direct, unadjusted]
sizes: [20, 100, 500]
seeds: 16
