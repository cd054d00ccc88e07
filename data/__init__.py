"""Bundled studies, example logs and regression baselines."""
