# The study behind Figure 2 of Bennett, Kallus, Li and Mousavi (2021).
environment: modelwin
estimators: [balanced, paper, direct, ips, naive]
sizes: [10, 100, 1000, 10000]
seeds: 32
horizon: 100
