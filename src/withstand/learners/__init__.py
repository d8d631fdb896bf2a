"""Learners that minimise a robust loss, or make another learner robust."""
