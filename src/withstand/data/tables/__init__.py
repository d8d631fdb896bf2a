"""Tables on disk. `formats.open_table` opens one, and `frames` turns it into what a model takes."""
