"""Ways to find a row's error mass."""
