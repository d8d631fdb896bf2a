"""Billions of draws through a forest, of which all but a few are counted and never made."""
