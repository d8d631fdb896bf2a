"""Sets of changes to an input, each with a probability measure on it."""
