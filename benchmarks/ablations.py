"""What each part and constant of the detector's score earns.

Run as ``python -m benchmarks.ablations [tables] [stretches] [vectors]``; by default all three.
Each row changes one thing, by an option or by patching a private constant.
"""

import sys
import warnings
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

from skhull.outliers._score import calibration, checks, scorer, space, within, yardsticks
from skhull.outliers._table import order

from . import outliers
from . import tables as on_tables
from .timing import print_table

constant = patch.object


def margin(**values):
    return patch.dict(checks.MARGINS, values)


def without_checks():
    return patch.object(checks.Checks, "faults", lambda *_: np.empty(0, checks.FAULT))


def tables() -> None:
    changes = {
        "Default": {},
        "No hull: ``n_neighbors=1``": {"n_neighbors": 1},
        "``n_neighbors=16``": {"n_neighbors": 16},
        "``locality=0.01``": {"locality": 0.01},
        "``locality=0.5``": {"locality": 0.5},
        "No misfit": constant(scorer, "_MOST_RELATED", 0),
        "No checks": without_checks(),
        "No holes": constant(space, "_holes", lambda x: np.full(x.shape[1], np.nan)),
        "Tail of 1 spread, not 3": constant(space, "_TAIL", 1.0),
        "Tail of 100 spreads": constant(space, "_TAIL", 100.0),
        "Indicators for 4 levels, not 32": constant(space, "_MOST_LEVELS", 4),
        "Ridge of 0.1, not 0.01": constant(scorer, "_RIDGE", 0.1),
        "Misfit units at 0.75, not 0.99": constant(yardsticks, "_LARGE_MISFIT", 0.75),
        "Misfit units pooled by 0, not 0.3": constant(yardsticks, "_POOLED", 0),
        "Pooled by 10": constant(yardsticks, "_POOLED", 10),
        "Range margin of 0.3, not 0.03": margin(spreads=0.3),
        "Rare share of 0.005, not 0.05": margin(share=0.005),
        "5 folds, not 20": constant(calibration, "N_FOLDS", 5),
        "Yardsticks at 0.99, not 0.95": constant(yardsticks, "_FAR", 0.99),
    }
    files = [
        table for name, table in on_tables.real_tables() if name.lower() in on_tables.FILES
    ]
    anomalies = list(on_tables.anomaly_tables())

    def measure(name, change):
        options = change if isinstance(change, dict) else {}
        with nullcontext() if isinstance(change, dict) else change:
            found = [on_tables.caught(x, partial(on_tables.hull, **options)) for x in files]
            score = partial(on_tables.hull_score, **options)
            auroc = np.mean([on_tables.auroc_of_new_rows(score, *each) for each in anomalies])
        kinds = ("clean", "all faults", "broken relation")
        shares = (np.mean([each[kind] for each in found if kind in each]) for kind in kinds)
        return [name, *(f"{share:.1%}" for share in shares), f"{auroc:.4f}"]

    header = ["Change", "Clean", "All faults", "Broken relation", "ADBench"]
    print_table(header, (measure(*each) for each in changes.items()))

    def measure_within(name, change):
        with change:
            aurocs = [on_tables.auroc_within(on_tables.hull_score, *each) for each in anomalies]
        return [name, f"{np.mean(aurocs):.4f}"]

    changes = {
        "Default": nullcontext(),
        "Isolation by 5% of the rows, not 20%": constant(within, "_NEAREST_SHARE", 0.05),
        "Other readings above 2, not 5": constant(within, "_GROSS", 2),
    }
    print_table(
        ["Change", "ADBench, within one set"], (measure_within(*x) for x in changes.items())
    )


def stretches() -> None:
    found = dict(on_tables.ordered_tables())

    def measure(count):
        with constant(order, "N_STRETCHES", count):
            rates = [
                np.mean([on_tables.later_rows(x, share) for share in (0.6, 0.8)], axis=0)
                for x in found.values()
            ]
        return [str(count), *("{:.1%} / {:.0%}".format(*each) for each in rates)]

    print("Later rows flagged: as they are / with a gross fault\n")
    print_table(["Stretches", *found], map(measure, (5, 8, 20, 50)))


def vectors() -> None:
    changes = {
        "Default": {},
        "No hull: ``n_neighbors=1``": {"n_neighbors": 1},
        "``locality=0.1``": {"locality": 0.1},
        '``metric="table"``': {"metric": "table"},
        "Length margin of 0.3, not 0.7": margin(log_length=0.3),
        "Other readings at 0.95, not 0.995": constant(yardsticks, "_FAR_FOR_VECTORS", 0.95),
    }
    tasks = {
        name: list(some) for name, some in outliers.novelty_tasks() if name in outliers.FILES
    }

    def measure(name, change):
        options = change if isinstance(change, dict) else {}
        with nullcontext() if isinstance(change, dict) else change:
            aurocs = [
                np.mean([roc_auc_score(x[3], outliers.hull(*x[:3], **options)) for x in some])
                for some in tasks.values()
            ]
        return [name, *(f"{each:.4f}" for each in aurocs)]

    print_table(["Change", *tasks], (measure(*each) for each in changes.items()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parts = {part.__name__: part for part in (tables, stretches, vectors)}
    for part in sys.argv[1:] or parts:
        parts[part]()
