"""What the linear, tree and boosting learners are made of."""
