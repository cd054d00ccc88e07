# Episodes in a gridworld whose wind was not recorded.
environment: {name: gridworld, episodic: true}
estimators: [balanced, doubly_robust, unadjusted, naive]
sizes: [100, 1000, 10000]
seeds: 32
horizon: 500
