"""Write the two made-up tables of this example: machined parts, their measurements, and how they were graded."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS, TRAINING_ROWS = 1_600, 1_000

random = np.random.default_rng(0)
sound = random.random(ROWS) < 0.6
site = random.choice(["Aberdeen", "Bristol", "Cardiff"], ROWS)
parts = pd.DataFrame(
    {
        "area": random.normal(np.where(sound, 101, 99), 0.7).round(2),  # telling, but poorly measured
        "temperature": random.normal(np.where(sound, 60, 72) + 3 * (site == "Cardiff"), 4).round(1),
        "wear": random.poisson(np.where(sound, 20, 36)),
        "age": random.integers(1, 15, ROWS),
        "site": site,
        "grade": np.where(sound, "pass", "scrap"),
    }
)
parts.loc[random.random(ROWS) < 0.03, "temperature"] = np.nan
parts[:TRAINING_ROWS].to_csv(Path(__file__).with_name("parts.csv"), index=False)
parts[TRAINING_ROWS:].to_csv(Path(__file__).with_name("new_parts.csv"), index=False)
