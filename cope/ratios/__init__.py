"""The ratio stage: how often the target visits each state, relative to the log."""
