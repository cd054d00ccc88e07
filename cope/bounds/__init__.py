"""Bounds on a value when nothing is known of the confounder but its strength."""
