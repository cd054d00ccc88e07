"""The parts of the nightly regression."""
