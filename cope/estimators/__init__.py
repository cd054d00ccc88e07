"""Which weights? The ratio, gram and solve stages of each estimator."""
