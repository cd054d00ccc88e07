"""From files and data frames to a tally of distinct rows, and to policy arrays."""
