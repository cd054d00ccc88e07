"""The same three stages, in kernel features of numeric states and confounders."""
