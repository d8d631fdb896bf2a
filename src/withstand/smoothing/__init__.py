"""Smoothed models, and the certificates of their predictions."""
