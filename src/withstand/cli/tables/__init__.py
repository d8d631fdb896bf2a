"""Reading the user's tables: `sources` gives cells, `header` finds the names, `cells` gives values."""
