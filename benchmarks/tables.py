"""``HullOutlierDetector`` on raw tables, with default settings.

Run as ``python -m benchmarks.tables [faults] [alarms] [drift] [blame]``; by default all four.
``speed`` times it against LOF, and needs a quiet machine.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupShuffleSplit
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skhull import HullOutlierDetector

from .datasets import find
from .table_faults import faulty
from .timing import print_table, seconds

# The files, and their targets and identifiers.
FILES = {
    "airfoil": ["sound_db"],
    "concrete": ["strength"],
    "ames": ["price", "Order", "PID"],
    "credit": ["Status"],
    "penguins": [],
    "smoking": ["cigsale"],
}
N_SPLITS = 3


def real_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    for name, dropped in FILES.items():
        if path := find(f"{name}.csv"):
            table = pd.read_csv(path).drop(columns=dropped)
            texts = table.select_dtypes(exclude="number").columns
            yield name.title(), table.astype(dict.fromkeys(texts, object))
    yield "Breast cancer", datasets.load_breast_cancer(as_frame=True).data
    yield "Diabetes", datasets.load_diabetes(as_frame=True, scaled=False).data
    yield "Wine", datasets.load_wine(as_frame=True).data


def splits(table: pd.DataFrame, n: int, size: float = 0.75) -> Iterator[list[pd.DataFrame]]:
    """Give training rows and at most 400 others, shuffled, keeping duplicates together."""
    together = pd.util.hash_pandas_object(table, index=False)
    for parts in GroupShuffleSplit(n, train_size=size, random_state=0).split(
        table, groups=together
    ):
        train, fresh = (table.iloc[each].sample(frac=1, random_state=0) for each in parts)
        yield [train, fresh[:400]]


def mixed_table(n: int, seed: int, n_numbers: int = 20, n_texts: int = 10) -> pd.DataFrame:
    """Draw related columns: normal and log-normal numbers, some with gaps, and text."""
    rng, d = np.random.default_rng(seed), n_numbers + n_texts
    values = rng.normal(size=(n, 6)) @ np.random.default_rng(0).normal(size=(6, d)) / 2.5
    values += 0.3 * rng.normal(size=(n, d))
    values[:, :n_numbers:3] = np.exp(values[:, :n_numbers:3])
    values[:, :n_numbers:7][rng.random(n) < 0.05] = np.nan
    table = {f"x{j}": values[:, j] * 10.0 ** (j % 5) for j in range(n_numbers)}
    for j in range(n_numbers, d):
        codes = np.digitize(values[:, j], np.linspace(-1.5, 1.5, 2 + j % 7))
        table[f"x{j}"] = np.array(list("abcdefghij"), object)[codes]
    return pd.DataFrame(table)


def encoder(train: pd.DataFrame):
    numbers = train.select_dtypes("number").columns
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def lof(train: pd.DataFrame):
    """Give a function that flags rows as LOF does at 5%, on the imputed and encoded table."""
    model = LocalOutlierFactor(novelty=True, contamination=0.05)
    return make_pipeline(encoder(train), model).fit(train).predict


def caught(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Give for clean rows and each kind of fault the share flagged by us, and by LOF."""
    shares = defaultdict(list)
    for seed, (train, clean) in enumerate(splits(table, N_SPLITS)):
        methods = HullOutlierDetector().fit(train).predict, lof(train)
        for kind, (rows, _) in ({"clean": (clean, None)} | faulty(train, clean, seed)).items():
            shares[kind].append([np.mean(predict(rows) == -1) for predict in methods])
    means = {kind: np.mean(each, axis=0) for kind, each in shares.items()}
    return means | {
        "all faults": np.mean([x for k, x in means.items() if k != "clean"], axis=0)
    }


def faults() -> None:
    results = {name: caught(table) for name, table in real_tables()}
    kinds = ["clean", "all faults", "broken relation", "shuffled row"]

    def both(shares: np.ndarray | None) -> str | None:
        return None if shares is None else "{:.1%} / {:.1%}".format(*shares)

    print("Share of rows flagged at a nominal 5%: hull / LOF\n")
    rows = ([name, *(both(each.get(kind)) for kind in kinds)] for name, each in results.items())
    print_table(["Table", *kinds], rows)
    by_kind = defaultdict(lambda: ([], []))
    for name, each in results.items():
        for kind, shares in each.items():
            by_kind[kind][name.lower() not in FILES].append(shares)
    means = {k: [np.mean(x, axis=0) if x else None for x in v] for k, v in by_kind.items()}
    rows = ([kind, *map(both, shares)] for kind, shares in means.items())
    print_table(["Mean", "The files", "scikit-learn's"], rows)


def alarm_rate(pairs, groups=None) -> list[str]:
    rates = [
        np.mean(HullOutlierDetector().fit(X, groups=groups).predict(Q) == -1) for X, Q in pairs
    ]
    return [str(len(rates)), *(f"{x:.1%}" for x in (np.mean(rates), min(rates), max(rates)))]


def drawn(draw, n: int, repeats: int = 30):
    """Give n training rows and 300 fresh ones of ``draw(size, seed)``, so many times."""
    return ((draw(n, 2 * k + 1), draw(300, 2 * k + 2)) for k in range(repeats))


def alarms() -> None:
    def normal(d):
        return lambda n, seed: np.random.default_rng(seed).normal(size=(n, d))

    def counts(n, seed):
        return np.random.default_rng(seed).poisson([0.5, 1, 2, 3], (n, 4))

    def series(n, seed):
        """Give columns with an autocorrelation of 0.95, after they have settled."""
        return lfilter([1], [1, -0.95], normal(10)(n + 100, seed), axis=0)[100:]

    tables = dict(real_tables())
    cases = {name: splits(table, 10) for name, table in tables.items()}
    if "Ames" in tables:
        cases["Ames, 100 rows"] = splits(tables["Ames"], 30, 100)
    cases |= {
        "Breast cancer, 60 rows": splits(tables["Breast cancer"], 30, 60),
        "Mixed, 40 x 30": drawn(mixed_table, 40),
        "Mixed, 100 x 200": drawn(lambda n, seed: mixed_table(n, seed, 150, 50), 100, 15),
        "Normal, 60 x 30": drawn(normal(30), 60),
        "Normal, 60 x 500": drawn(normal(500), 60),
        "Mixed, 300 x 30, every row twice": (
            (pd.concat([X, X]), Q) for X, Q in drawn(mixed_table, 300, 15)
        ),
        "Counts, 5,000 x 4": drawn(counts, 5000, 10),
    }
    cases["Series, 2,000 x 10"] = drawn(series, 2000, 10)
    rows = [[name, *alarm_rate(pairs)] for name, pairs in cases.items()]
    stretches = np.arange(2000) // 100
    rows.append(["The same, with groups", *alarm_rate(drawn(series, 2000, 10), stretches)])
    print("False alarms on fresh rows at a nominal 5%\n")
    print_table(["Table", "Splits", "Mean", "Least", "Greatest"], rows)


def drift() -> None:
    def found(shift: float, n_fits: int) -> str:
        p_values = []
        for fit in range(n_fits):
            detector = HullOutlierDetector().fit(mixed_table(1000, fit, 8, 2))
            for k in range(5):
                batch = mixed_table(500, 1000 + 5 * fit + k, 8, 2)
                column = f"x{(5 * fit + k) % 8}"
                batch[column] += shift * batch[column].std()
                p_values.append(detector.audit(batch).drift_p_value)
        return f"{np.sum(np.array(p_values) < 0.05)} of {len(p_values)}"

    print("Batches of 500 x 10 with a drift p-value below 0.05; five to a training set\n")
    print_table(
        ["No drift", "One column shifted by half a deviation"], [[found(0, 60), found(0.5, 20)]]
    )


def blame() -> None:
    shares = defaultdict(list)
    for _, table in real_tables():
        [(train, clean)] = splits(table, 1)
        detector = HullOutlierDetector().fit(train)
        for kind, (rows, columns) in faulty(train, clean[:150]).items():
            blamed = zip(detector.report(rows)["blame"], columns, strict=True)
            shares[kind].append(np.mean([found[0] in true for found, true in blamed if found]))
    print("Of the flagged rows, the share whose first blamed column is at fault\n")
    rows = (
        [kind, f"{np.mean(each):.1%}"]
        for kind, each in shares.items()
        if kind != "shuffled row"
    )
    print_table(["Fault", "Mean over the tables"], rows)


def speed() -> None:
    def timings(n: int) -> list[float]:
        X, Q = mixed_table(n, 1), mixed_table(10_000, 2)
        encode, row = encoder(X).fit(X), Q[:1]
        encoded = encode.transform(X), encode.transform(Q)
        ours, rival = HullOutlierDetector(), LocalOutlierFactor(novelty=True)
        return [
            seconds(lambda: ours.fit(X).p_values(Q)),
            seconds(lambda: rival.fit(encoded[0]).score_samples(encoded[1])),
            seconds(lambda: ours.fit(X).audit(Q).to_html()),
            1000 * seconds(lambda: ours.p_values(row), repeats=50),
            1000 * seconds(lambda: rival.score_samples(encode.transform(row)), repeats=50),
        ]

    HullOutlierDetector().fit(mixed_table(2000, 0)).audit(mixed_table(200, 1))  # compiles
    small, large = timings(10_000), timings(100_000)
    names = ["fit and p_values, s", "LOF on the encoded table, s", "fit, audit and page, s"]
    names += ["One raw row, ms", "The same by ColumnTransformer and LOF, ms"]
    print("30 mixed columns, and 10,000 queries\n")
    rows = ([name, a, b, b / a] for name, a, b in zip(names, small, large, strict=True))
    print_table(["Training rows", "10,000", "100,000", "Ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # LOF warns of duplicates.
    parts = {part.__name__: part for part in (faults, alarms, drift, blame, speed)}
    for part in sys.argv[1:] or ["faults", "alarms", "drift", "blame"]:
        parts[part]()
