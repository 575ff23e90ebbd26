"""``HullOutlierDetector`` on raw tables, with default settings.

Run as ``python -m benchmarks.tables [faults] [blame] [alarms] [later] [widths] [anomalies]``;
by default all six. ``speed`` times it against LOF, and needs a quiet machine.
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
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupShuffleSplit
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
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
# The score's constants were not chosen on these. At most 8,000 rows of each are taken.
OTHER_FILES = {
    "bike": ["cnt", "instant", "dteday"],
    "churn": ["Churn", "customerID"],
    "diamonds": ["price"],
    "hotel": ["avg_price_per_room", "arrival_date"],
}
N_SPLITS = 3


def real_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    for name, dropped in (FILES | OTHER_FILES).items():
        if path := find(f"{name}.csv"):
            table = pd.read_csv(path, na_values=" ").drop(columns=dropped)
            table = table.sample(8000, random_state=0) if len(table) > 8000 else table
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


def hull(train: pd.DataFrame, **options):
    detector = HullOutlierDetector(**options).fit(train)
    return lambda rows: detector.predict(rows) == -1


def lof(train: pd.DataFrame):
    """Flag as LOF does at 5% on the encoded table, and also by three rules.

    The rules are a value out of range, a new level, and a newly missing value.
    """
    numbers, is_complete = train.select_dtypes("number"), train.notna().all()
    model = LocalOutlierFactor(novelty=True, contamination=0.05)
    predict = make_pipeline(encoder(train), model).fit(train).predict

    def flags(rows: pd.DataFrame) -> np.ndarray:
        values, texts = rows[numbers.columns], train.columns.difference(numbers.columns)
        failed = [values < numbers.min(), values > numbers.max(), rows.isna() & is_complete]
        failed += [~rows[name].isin(train[name]) & rows[name].notna() for name in texts]
        return pd.concat(failed, axis=1).any(axis=1).to_numpy() | (predict(rows) == -1)

    return flags


def caught(table: pd.DataFrame, *methods) -> dict[str, np.ndarray]:
    """Give for clean rows and each kind of fault the share that each method flags."""
    shares = defaultdict(list)
    for seed, (train, clean) in enumerate(splits(table, N_SPLITS)):
        fitted = [method(train) for method in methods]
        for kind, (rows, _) in ({"clean": (clean, None)} | faulty(train, clean, seed)).items():
            shares[kind].append([np.mean(flags(rows)) for flags in fitted])
    means = {kind: np.mean(each, axis=0) for kind, each in shares.items()}
    return means | {
        "all faults": np.mean([x for k, x in means.items() if k != "clean"], axis=0)
    }


def faults() -> None:
    results = {name: caught(table, hull, lof) for name, table in real_tables()}
    kinds = ["clean", "all faults", "broken relation", "shuffled row"]

    def both(shares: np.ndarray | None) -> str | None:
        return None if shares is None else "{:.1%} / {:.1%}".format(*shares)

    print("Share of rows flagged at a nominal 5%: hull / LOF with rules\n")
    rows = ([name, *(both(each.get(kind)) for kind in kinds)] for name, each in results.items())
    print_table(["Table", *kinds], rows)
    by_kind = defaultdict(lambda: ([], []))
    for name, each in results.items():
        for kind, shares in each.items():
            by_kind[kind][name.lower() not in FILES].append(shares)
    means = {k: [np.mean(x, axis=0) if x else None for x in v] for k, v in by_kind.items()}
    rows = ([kind, *map(both, shares)] for kind, shares in means.items())
    print_table(["Mean", "The first six", "The others"], rows)

    files = [table for name, table in real_tables() if name.lower() in FILES]
    found = [caught(table, lambda train: hull(train.sort_index())) for table in files]
    means = (np.mean([x[kind] for x in found if kind in x]) for kind in kinds)
    print("The first six, with the training rows in the order of their files\n")
    print_table(kinds, [[f"{share:.1%}" for share in means]])


def series(n: int, seed: int, d: int = 10) -> np.ndarray:
    """Give columns with an autocorrelation of 0.95, after they have settled."""
    noise = np.random.default_rng(seed).normal(size=(n + 100, d))
    return lfilter([1], [1, -0.95], noise, axis=0)[100:]


def ordered_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    for name in ("bike", "hotel"):
        if path := find(f"{name}.csv"):
            yield name.title(), pd.read_csv(path)
    yield "Series", pd.DataFrame(series(4000, 0)).add_prefix("x")


def later_rows(table: pd.DataFrame, share: float) -> tuple[float, float]:
    """Fit on the first rows. Give the share of later ones flagged, and with gross faults."""
    train, rest = table[: int(share * len(table))], table[int(share * len(table)) :]
    detector = HullOutlierDetector().fit(train)
    rest = rest.sample(min(len(rest), 2000), random_state=0)
    scored = table.columns[np.isin(detector.column_kinds_, ["number", "category"])]
    found = faulty(train[scored], rest[scored][::8])
    gross = ("just out of range", "sentinel", "unseen level", "newly missing")
    batches = [rest[::8].drop(columns=scored).join(found[k][0]) for k in gross if k in found]
    return np.mean(detector.predict(rest) == -1), np.mean(
        detector.predict(pd.concat(batches)) == -1
    )


def later() -> None:
    shares = (0.5, 0.6, 0.7, 0.8, 0.9)
    rows = (
        [name, *("{:.1%} / {:.0%}".format(*later_rows(table, share)) for share in shares)]
        for name, table in ordered_tables()
    )
    print("Later rows flagged at a nominal 5%: as they are / with a gross fault\n")
    print_table(["Fitted on the first", *(f"{share:.0%}" for share in shares)], rows)


def widths() -> None:
    def found(d: int, unit: float) -> str:
        rates = []
        for rng in map(np.random.default_rng, range(3)):
            X = rng.normal(size=(2500, d))
            X[:, 1], X[:, 2] = X[:, 0] + 0.3 * X[:, 1], unit * X[:, 2]
            X[2000:, 1] *= -1
            table = pd.DataFrame(X).add_prefix("x")
            rates.append(np.mean(hull(table[:2000])(table[2000:])))
        return f"{np.mean(rates):.0%}"

    sizes = (16, 32, 33, 40, 63, 64, 128)
    print("Normal columns, of which two agree in training and are opposed in the queries\n")
    rows = (
        [name, *(found(d, unit) for d in sizes)]
        for name, unit in [("One unit", 1), ("Mixed units", 1000)]
    )
    print_table(["Columns", *map(str, sizes)], rows)


def anomaly_tables() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with np.load(find("adbench.npz")) as file:
        for name in sorted(each[:-2] for each in file.files if each.endswith("_X")):
            yield file[f"{name}_X"].astype(np.float64), file[f"{name}_y"]


def auroc_of_new_rows(score, X: np.ndarray, y: np.ndarray) -> float:
    """Fit on the first half of the normal rows, and score all others."""
    is_known = (y == 0) & (np.cumsum(y == 0) <= np.sum(y == 0) // 2)
    return roc_auc_score(y[~is_known], score(X[is_known], X[~is_known]))


def auroc_within(score, X: np.ndarray, y: np.ndarray) -> float:
    return roc_auc_score(y[:3000], score(X[:3000], None))


def hull_score(X: np.ndarray, Q: np.ndarray | None, **options) -> np.ndarray:
    detector = HullOutlierDetector(**options).fit(X)
    return -detector.p_values() if Q is None else -detector.score_samples(Q)


def anomalies() -> None:
    def neighbors(k: int):
        def score(X, Q):
            scale = StandardScaler().fit(X).transform
            search = NearestNeighbors(n_neighbors=min(k, len(X) - 1)).fit(scale(X))
            return search.kneighbors(None if Q is None else scale(Q))[0][:, -1]

        return score

    def forest(X, Q):
        return -IsolationForest(random_state=0).fit(X).score_samples(X if Q is None else Q)

    methods = {
        "Hull": hull_score,
        "1-NN": neighbors(1),
        "50-NN": neighbors(50),
        "IsolationForest": forest,
    }
    tables, rows = list(anomaly_tables()), []
    for name, auroc in [("New rows", auroc_of_new_rows), ("Within one set", auroc_within)]:
        rows.append(
            [
                name,
                *(f"{np.mean([auroc(f, *x) for x in tables]):.4f}" for f in methods.values()),
            ]
        )
    print(f"Mean AUROC on {len(tables)} tables of ADBench\n")
    print_table(["", *methods], rows)


def alarm_rate(pairs) -> list[str]:
    rates = [np.mean(HullOutlierDetector().fit(X).predict(Q) == -1) for X, Q in pairs]
    return [str(len(rates)), *(f"{x:.1%}" for x in (np.mean(rates), min(rates), max(rates)))]


def drawn(draw, n: int, repeats: int = 30):
    """Give n training rows and 300 fresh ones of ``draw(size, seed)``, so many times."""
    return ((draw(n, 2 * k + 1), draw(300, 2 * k + 2)) for k in range(repeats))


def alarms() -> None:
    def normal(d):
        return lambda n, seed: np.random.default_rng(seed).normal(size=(n, d))

    def counts(n, seed):
        return np.random.default_rng(seed).poisson([0.5, 1, 2, 3], (n, 4))

    def with_near_copies(X, share):
        rng = np.random.default_rng(0)
        some = X[: int(share * len(X))]
        return rng.permutation(np.vstack([X, some + 1e-6 * rng.normal(size=some.shape)]))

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
    for share in (1, 0.1):
        pairs = [(with_near_copies(X, share), Q) for X, Q in drawn(normal(8), 1000, 10)]
        cases[f"Normal, 1,000 x 8, {share:.0%} with a near copy"] = pairs
    cases |= {f"Series, {n:,} x 10": drawn(series, n, 10) for n in (500, 2000)}
    rows = [[name, *alarm_rate(pairs)] for name, pairs in cases.items()]
    print("False alarms on fresh rows at a nominal 5%\n")
    print_table(["Table", "Splits", "Mean", "Least", "Greatest"], rows)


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
    parts = {
        part.__name__: part for part in (faults, blame, alarms, later, widths, anomalies, speed)
    }
    for part in sys.argv[1:] or list(parts)[:-1]:
        parts[part]()
