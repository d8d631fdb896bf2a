"""Confidence limits: for a count, for a mean, and for a row whose draws stop early."""
