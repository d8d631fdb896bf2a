"""The user's data: what a model takes, how rows are encoded, and how tables are read."""
