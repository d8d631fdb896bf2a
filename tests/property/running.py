"""How Hypothesis runs a property: seeded in the tests, and with a fresh seed in a soak.

A failing case is shrunk only with SHRINK=1 in the environment, since that refits models for minutes.
"""

import os
from collections import Counter

from hypothesis import HealthCheck, Phase, given, seed, settings


def run(check, strategy, examples, key):
    """Hold `check` to some cases, which depend on `key` alone. Returns the sum of its counts."""
    counts = Counter()

    @seed(key)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink] if os.environ.get("SHRINK") else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.large_base_example],
    )
    @given(strategy)
    def holds(case):
        counts.update(check(case), cases=1)

    holds()
    return counts


def names(registry):
    return [entry.name for entry in registry]
