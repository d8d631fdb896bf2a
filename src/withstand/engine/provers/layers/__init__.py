"""Proofs for ReLU networks: linear relaxation, better slopes, and branching on the signs of units."""
