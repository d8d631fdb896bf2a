"""The properties of the tests, over many rows and with a fresh seed: `make soak`."""

import argparse
import secrets
import time
from collections import Counter

from hypothesis import strategies as st

from tests.property.cases import cases
from tests.property.claims import (
    TooCautious,
    check_all,
    check_audit,
    check_rare_mass,
    check_smoothed,
    check_verify,
)
from tests.property.events import EVENTS
from tests.property.network_claims import check_against_integer_program, check_against_simulation
from tests.property.perturbations import PERTURBATIONS
from tests.property.real_errors import REAL_ERRORS
from tests.property.running import run

SMOOTHABLE = [kind for kind in PERTURBATIONS if kind.smoothable]

# A round: each property, its cases, and their number. Most rows go to the claims that are cheap to check.
ROUND = [
    (check_verify, cases(5000), 10),
    (check_audit, cases(2000), 6),
    (check_verify, cases(2000, events=EVENTS[1:]), 8),
    (check_all, cases(100, events=EVENTS[1:]), 2),
    (check_all, cases(100), 4),
    (check_all, cases(100, kinds=REAL_ERRORS, events=EVENTS), 7),
    (check_rare_mass, cases(50, events=EVENTS), 2),
    (check_smoothed, cases(20, kinds=SMOOTHABLE), 1),
    (check_against_integer_program, st.integers(0, 2**32), 4),
    (check_against_simulation, st.integers(0, 2**32), 4),
]


def lenient(check):
    """Only a false claim or an error stops a soak. The rows of a case that was left too open do not count."""

    def checked(case):
        try:
            return check(case)
        except TooCautious as caution:
            print(f"{caution}\n  in {case!r}", flush=True)
            return Counter({"cases left too open": 1})

    return checked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="stop after the round that reaches this many"
    )
    parser.add_argument("--seed", default=secrets.token_hex(4), help="repeat the soak that printed this seed")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    counts = Counter()
    while counts["rows"] < options.rows:
        for check, strategy, examples in ROUND:
            counts += run(lenient(check), strategy, examples, f"{options.seed} {counts['cases']}")
        print(f"{counts['rows']:,} rows in {time.process_time():.0f} s of processor time", flush=True)
    print(
        "No false claim. Checked:", ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))
    )


if __name__ == "__main__":
    main()
