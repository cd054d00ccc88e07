"""Intervals, checks of assumptions, and diagnostics."""
