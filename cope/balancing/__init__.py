"""The gram and solve stages: from a ratio to weights and a value."""
