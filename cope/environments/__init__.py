"""Simulators with known values, for studies."""
