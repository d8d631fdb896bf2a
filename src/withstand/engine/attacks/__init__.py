"""Ways to look for a counterexample."""
