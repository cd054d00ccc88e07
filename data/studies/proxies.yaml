# No posterior is given. It is fitted from three proxies, each right 73% of the time.
environment: {name: random, proxies: 3}
estimators: [balanced, unadjusted]
sizes: [50, 500]
seeds: 64
