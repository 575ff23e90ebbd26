"""Run the ``code-block:: python`` snippets of the docs. Doctests cover the ``>>>`` ones.

A page's snippets run in order, in one namespace and an empty folder. What they take for
granted, such as the reader's data, comes from the fixture ``<page>_stand_ins``, if any.
"""

import os
import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhull import ConvexHullProjector, HullOutlierDetector

DOCS = Path(__file__).parents[1] / "docs"
DIRECTIVE = ".. code-block:: python"
# The directive, its options, and then all lines that are blank or indented further.
SNIPPET = re.compile(
    rf"^( *){re.escape(DIRECTIVE)}\n(?:\1 +:.*\n)*(?P<code>(?:\n|\1 +.*\n)+)", re.MULTILINE
)
PAGES = [
    page
    for page in sorted([*DOCS.glob("*.rst"), *DOCS.glob("guide/*.rst")])
    if DIRECTIVE in page.read_text(encoding="utf-8")
]


class StandIns(NamedTuple):
    names: dict[str, object]
    # Strings that name the reader's hardware, and what to say instead.
    strings: dict[str, str]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
@pytest.mark.usefixtures("pyplot")
def test_snippets_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fixture = f"{page.stem}_stand_ins"
    names, strings = (
        request.getfixturevalue(fixture) if fixture in globals() else StandIns({}, {})
    )
    text = page.read_text(encoding="utf-8")
    for theirs, ours in strings.items():
        assert f'"{theirs}"' in text
        text = text.replace(f'"{theirs}"', f'"{ours}"')

    snippets = list(SNIPPET.finditer(text))
    assert len(snippets) == text.count(DIRECTIVE)
    for snippet in snippets:
        # Blank lines in front make a traceback point at the line of the page.
        lines_before = "\n" * text.count("\n", 0, snippet.start("code"))
        exec(compile(lines_before + dedent(snippet["code"]), page, "exec"), names)


@pytest.fixture
def networks_stand_ins(rng):
    from benchmarks.resnet import resnet20

    images = rng.integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
    return StandIns(
        names={
            "torch": pytest.importorskip("torch"),
            "model": resnet20(),
            "train_images": images[:10],
            "test_images": images[10:],
            "texts": ["A hull.", "No query lies far outside it."],
        },
        strings={},
    )


@pytest.fixture
def audit_stand_ins(rng):
    houses = pd.DataFrame(rng.uniform(1, 100, (300, 3)), columns=["area", "garden", "age"])
    prices = houses["area"] + rng.normal(size=300)
    houses["district"] = rng.choice(["north", "south"], 300)
    without_district = FunctionTransformer(lambda table: table.drop(columns="district"))
    return StandIns(
        names={
            "detector": HullOutlierDetector().fit(houses[:200]),
            "new": houses[200:],
            "prices": prices[200:],
            "model": make_pipeline(without_district, LinearRegression()).fit(houses, prices),
        },
        strings={},
    )


@pytest.fixture
def scale_stand_ins(rng, tmp_path, monkeypatch):
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    rows, queries = rng.normal(size=(2, 200, 8))
    np.save(tmp_path / "embeddings.npy", rows)
    monkeypatch.setattr(da, "from_zarr", lambda path: da.from_array(rows, chunks=(100, -1)))
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        names = {
            "np": np,
            "da": da,
            "Client": distributed.Client,
            "ConvexHullProjector": ConvexHullProjector,
            "queries": queries,
        }
        strings = {
            "cuda": os.environ.get("SKHULL_DEVICE", "cpu"),
            "scheduler-address:8786": cluster.scheduler_address,
        }
        yield StandIns(names, strings)
        if "client" in names:
            names["client"].close()
