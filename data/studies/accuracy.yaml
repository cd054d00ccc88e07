# Every estimator on a random problem. Change `problem` for another one.
environment: {name: random, problem: 0}
estimators: [balanced, paper, direct, ips, doubly_robust, unadjusted, naive]
sizes: [10, 100, 1000]
seeds: 64
