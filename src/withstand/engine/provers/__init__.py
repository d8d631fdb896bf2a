"""Ways to show that a row is safe on the whole of its set."""
