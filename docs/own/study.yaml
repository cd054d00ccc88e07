environment: {name: "machine:machine", repair: 0.6}
estimators: [balanced, {name: "machine:clipped", most: 1.5}]
sizes: [10, 100]
seeds: 8
