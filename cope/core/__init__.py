"""The frozen values that pass between stages, and the protocols that stages follow."""
