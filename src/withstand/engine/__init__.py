"""Error masses and worst-case verdicts for each kind of model."""
