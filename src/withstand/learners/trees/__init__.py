"""Growing, boosting and pruning trees on binned points and boxes."""
