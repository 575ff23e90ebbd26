"""A table with every kind of column, for the tests of the detector and its audit."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl


def houses(n, seed=0):
    rng = np.random.default_rng(seed)
    rooms = rng.integers(2, 10, n)
    table = {
        "rooms": rooms,
        "area": np.rint(230 * rooms + rng.normal(0, 60, n)),
        "age": np.r_[18, 68, rng.integers(18, 69, n - 2)],
        "town": rng.choice(["Ames", "Boone", "Nevada"], n),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
        "garage": rng.random(n) < 0.7,
        "lot": np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(8, 1, n)),
        "deed": [f"D-{seed}-{k}" for k in range(n)],
        "serial": 10_000 * seed + np.arange(n),
    }
    return pd.DataFrame(table, index=[f"house {k}" for k in range(n)])


TRAIN, FRESH = houses(500), houses(200, seed=1)
ORDINARY = FRESH[:1].assign(rooms=6, area=1380.0, age=40, town="Ames", garage=True, lot=3e3)


FAULTY = FRESH[:40].copy()
FAULTY.loc["house 3", "age"], FAULTY.loc["house 4", "town"] = 500, "Paris"
FAULTY.loc["house 5", "sold"] = pd.Timestamp("1999-01-01")


def flagged(detector, X):
    return np.mean(detector.predict(X) == -1)


def reasons(detector, X):
    return list(detector.report(X)["reason"])


def to_polars(frame):
    return pl.from_pandas(frame).with_columns(pl.col("sold").cast(pl.Date))


FORMS = {
    "polars": to_polars,
    "polars categorical": lambda X: to_polars(X).cast({"town": pl.Categorical}),
    "arrow": lambda X: to_polars(X).to_arrow(),
    "nullable": lambda X: X.convert_dtypes(),
    "categorical": lambda X: X.astype(
        {"town": pd.CategoricalDtype(["Nevada", "x", "Boone", "Ames"])}
    ),
    "python dates": lambda X: X.assign(sold=X["sold"].dt.date),
    "zoned": lambda X: X.assign(
        sold=X["sold"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "decimals": lambda X: X.assign(area=X["area"].map(Decimal)),
    "other units": lambda X: X.assign(area=X["area"] * 2.0**-70, lot=X["lot"] * 2.0**90),
    "text": lambda X: X.astype(str).mask(X.isna(), ""),
    "columns reversed": lambda X: X.iloc[:, ::-1],
    "reversed": lambda X: X[::-1] if len(X) == len(TRAIN) else X,
}
