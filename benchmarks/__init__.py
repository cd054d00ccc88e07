"""Measurements of speed and accuracy. Run them with `make bench` and `make accuracy`."""
