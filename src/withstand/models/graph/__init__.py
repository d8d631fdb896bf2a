"""A model as a graph of operations, each of which can be bounded on a box."""
