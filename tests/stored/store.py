"""Store every estimator and mode of the installed skhull: ``python store.py FOLDER``.

Each file holds a list of (estimator, method, queries, answers). Run this once for each new
stored format, and never again for an old one.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn import config_context
from sklearn.preprocessing import StandardScaler

import skhull

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(60, 4)), rng.normal(size=(8, 4)) * np.c_[[0.2, 2] * 4]
labels, targets = np.arange(60) % 3, rng.normal(size=(60, 2))
images = rng.integers(256, size=(30, 4, 4), dtype=np.uint8)
frame = pd.DataFrame(X, columns=list("abcd"), index=[f"row {i}" for i in range(60)])


def answers(model, *methods, queries=Q):
    return [(model, method, queries, getattr(model, method)(queries)) for method in methods]


def projectors():
    for options in [
        {},
        {"output": "weights"},
        {"output": ("distance", "projection", "residual")},
        {"leave_one_out": True, "tol": 1e-12, "max_steps": 5000, "n_jobs": 1},
        {"solver": "gradient_projection"},
        {"solver": "greedy"},
        {"locality": 0.1, "output": ("distance", "weights")},
    ]:
        yield from answers(skhull.ConvexHullProjector(**options).fit(X), "transform")
    yield from answers(skhull.ConvexHullProjector().fit(X), "clip")
    for dtype in (np.float16, np.float32):
        yield from answers(skhull.ConvexHullProjector().fit(X.astype(dtype)), "score_samples")
    model = skhull.ConvexHullProjector().fit(images[:25])
    yield from answers(model, "transform", queries=images[25:])
    model = skhull.ConvexHullProjector().set_output(transform="pandas").fit(frame)
    yield model, "transform", Q, model.transform(Q).to_numpy()


def memberships():
    for tol, dtype in [("auto", np.float64), ("auto", np.float32), (0.5, np.float64)]:
        yield from answers(skhull.HullMembership(tol=tol).fit(X.astype(dtype)), "contains")
    mixed = frame.astype({"a": np.float32})
    yield from answers(skhull.HullMembership().fit(mixed), "contains", "depth")


def classifiers():
    for options, y in [
        ({}, labels),
        ({}, np.array(["no", "yes"])[labels % 2]),
        ({"n_neighbors": 5, "locality": 0.1}, labels),
    ]:
        model = skhull.HullDistanceClassifier(**options).fit(X, y)
        yield from answers(model, "predict", "predict_proba", "decision_function", "transform")
    model = skhull.HullDistanceClassifier().fit(X, labels, np.arange(60) // 4)
    yield from answers(model, "predict_proba")


def detectors():
    for options, rows, groups in [
        ({}, X, None),
        ({"per_class": True}, X, None),
        ({"false_alarm_rate": 0.2, "n_neighbors": None, "locality": 0}, X, np.arange(60) // 2),
        ({}, frame, None),
    ]:
        model = skhull.HullOutlierDetector(metric="euclidean", **options).fit(
            rows, labels, groups
        )
        yield from answers(model, "predict", "p_values", "decision_function")
    # Its scores keep to the options that were calibrated.
    model = skhull.HullOutlierDetector(metric="euclidean").fit(X)
    model.set_params(n_neighbors=2, locality=0.5)
    yield from answers(model, "p_values", "score_samples")


def table_detectors():
    """Only ranks are stored, since these scores pass through float32."""
    table = {
        "size": np.where(X[:, 0] > 1.5, np.nan, 1000 * X[:, 1]).tolist(),
        "town": np.array(["Ames", "Boone", "Nevada"])[labels].tolist(),
        "code": (np.arange(60) % 4).tolist(),
        "sold": np.datetime64("2020-01-01") + rng.integers(400, size=60),
        "flag": (X[:, 2] > 0).tolist(),
    }
    queries = {name: list(values[:6]) for name, values in table.items()}
    queries["size"] = [np.nan, 1e6, 10.0, -500.0, 700.0, 0.0]
    queries["town"][2] = "ames"
    for options, groups in [
        ({}, None),
        ({"per_class": True, "categorical_features": ["code"]}, np.arange(60) // 2),
    ]:
        model = skhull.HullOutlierDetector(**options).fit(pd.DataFrame(table), labels, groups)
        for method in ("p_values", "predict"):
            yield model, method, queries, getattr(model, method)(pd.DataFrame(queries))
    model = skhull.HullOutlierDetector(column_kinds={"code": "ignore", "sold": "number"})
    yield model.fit(table), "p_values", queries, model.p_values(queries)
    vectors = rng.normal(size=(128, 80)).astype(np.float32)
    model = skhull.HullOutlierDetector().fit(vectors[:60]).calibrate(vectors[60:120])
    yield from answers(model, "p_values", queries=vectors[120:])


def detector_rates():
    """Enough ordinary queries to measure false alarms: from a wider source, if calibrated."""
    rng = np.random.default_rng(2)
    for d, widening in [(4, 1), (4, 1.25), (40, 1.1)]:
        rows = rng.normal(size=(1500, d)).astype(np.float16)
        model, others = skhull.HullOutlierDetector().fit(rows[:300]), widening * rows[300:]
        if widening != 1:
            model.calibrate(others[:500])
        yield from answers(model, "predict", queries=others[500:])


def sparse_rows():
    """Rows so empty that they stay sparse inside, and a few that are made dense there."""
    rng = np.random.default_rng(1)
    for d in (1200, 12):
        rows = sparse.csr_array(rng.random((68, d)) * (rng.random((68, d)) < 4 / d))
        train, queries = rows[:60], rows[56:]
        for model, method in [
            (skhull.ConvexHullProjector(output=("distance", "residual")), "transform"),
            (skhull.HullMembership(), "contains"),
            (skhull.HullDistanceClassifier(), "decision_function"),
            (skhull.HullOutlierDetector(), "p_values"),
        ]:
            yield from answers(model.fit(train, labels), method, queries=queries)


def interpolators():
    for outside in ("project", "nearest", "nan", "raise"):
        queries = X[:5] if outside == "raise" else Q
        model = skhull.SimplicialRegressor(outside=outside).fit(X, targets)
        yield from answers(model, "predict", "weights", queries=queries)
        if outside != "nan":
            model = skhull.SimplicialClassifier(outside=outside).fit(X, labels)
            yield from answers(model, "predict_proba", queries=queries)
    twice = skhull.SimplicialRegressor().fit(np.vstack([X, X]), targets.ravel())
    yield from answers(twice, "predict", "envelope")
    units = [1, 1000, 1, 0.001]
    for rescale in ("auto", True, False):
        model = skhull.SimplicialRegressor(rescale=rescale).fit(X * units, targets[:, 0])
        yield from answers(model, "predict", queries=Q * units)
    for model in [
        skhull.InterpolatingNeighborsRegressor(),
        skhull.InterpolatingNeighborsRegressor(n_neighbors=3, power=1.5),
        skhull.HilbertKernelRegressor(),
    ]:
        yield from answers(model.fit(X, targets[:, 0]), "predict")
    for model in [skhull.InterpolatingNeighborsClassifier(), skhull.HilbertKernelClassifier()]:
        yield from answers(model.fit(X, labels), "predict", "predict_proba")


def wavelets():
    for options in [
        {},
        {"n_coefficients": 5},
        {"n_coefficients": 5, "selection": "qr", "wavelet": "db2", "level": 0},
        {"n_coefficients": 4, "selection": "coarsest", "level": None},
    ]:
        model = skhull.WaveletTransformer(**options).fit(images)
        yield from answers(model, "transform", queries=images[:3])


def networks():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(1, 3, 2), torch.nn.ReLU()).double()
    rows = images.reshape(30, -1)
    for options in [{}, {"layer": ["0", "1"], "pooling": "mean"}]:
        model = skhull.TorchEmbedder(module, image_shape=(1, 4, 4), **options).fit(rows)
        yield from answers(model, "transform", queries=rows[:3])
    # A text's length is its one token. A tokenizer defined here could not be loaded elsewhere.
    model = skhull.TorchEmbedder(torch.nn.Embedding(9, 3).double(), preprocess=np.char.str_len)
    yield from answers(model.fit(["a", "hull"]), "transform", queries=["of", "texts"])


def pipelines():
    pipe = skhull.Pipeline([skhull.WaveletTransformer(), skhull.ConvexHullProjector()])
    yield from answers(pipe.fit(images[:25]), "transform", queries=images[25:])
    pipe = skhull.Pipeline([StandardScaler(), skhull.HullMembership()])
    yield from answers(pipe.fit(X), "contains")


def unfitted():
    for name in skhull.__all__:
        if name.endswith(("Classifier", "Regressor", "Projector", "Membership", "Detector")):
            yield getattr(skhull, name)(), None, None, None
    yield skhull.WaveletTransformer(), None, None, None


def maps(folder):
    np.save(folder / "rows.npy", X)
    with config_context(working_memory=0.001):
        model = skhull.ConvexHullProjector().fit(np.load(folder / "rows.npy", mmap_mode="r"))
    model.rows_file_["path"] = "rows.npy"  # The test runs in that folder.
    yield from answers(model, "transform")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    groups = [projectors, memberships, classifiers, detectors, table_detectors, sparse_rows]
    groups += [detector_rates, interpolators, wavelets, networks, pipelines, unfitted]
    cases = {group.__name__: group() for group in groups}
    for name, stored in (cases | {"maps": maps(folder)}).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(list(stored), protocol=5))
