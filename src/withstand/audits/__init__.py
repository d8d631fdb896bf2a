"""Audits: losses of error masses, averaged, with intervals."""
