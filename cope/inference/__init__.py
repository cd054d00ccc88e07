"""How far off can it be? Influence, the bias bound, overlap, and the interval."""
