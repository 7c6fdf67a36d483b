"""Simulated admissions whose true risk is known."""

import numpy as np
import polars as pl
from scipy.special import expit


def admissions(count, seed=0, strength=3.0):
    rng = np.random.default_rng(seed)
    crp, lactate = rng.normal(size=(2, count))
    infected = rng.random(count) < expit(strength * (crp + 0.5 * lactate) - 2.5)
    return pl.DataFrame(
        {
            "Patient ID": [f"p{number}" for number in range(count)],
            "age": rng.integers(1, 18, count),
            "sex": rng.choice(["F", "M"], count),
            "CRP": (50 + 10 * crp).round(1),
            "lactate": pl.Series(np.where(rng.random(count) < 0.3, np.nan, (3 + 0.5 * lactate).round(2))).fill_nan(
                None
            ),
            "sbi": infected.astype(int),
        }
    )
