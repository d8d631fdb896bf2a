"""What the learners share: base classes, input checks, the training set and the surrogate loss."""
