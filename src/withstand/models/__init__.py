"""What the user brings, seen as `Halfspaces`, a `Forest` or a `BlackBox`."""
